package commitlog

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/vfs"
)

// NodeJournal is the journal of a cluster's node. Its files and frames are those of one machine,
// and it tells a torn frame from damage in the same way. But its runs are items that package
// cluster makes, that package decides when a file may go, and nothing can take the journal's place.
type NodeJournal struct {
	scheduler *Scheduler
	*journal
}

// An Item is one run of a node's frame. Its row in the frame's table holds the term in place of a
// topic, the kind in place of a partition, and the index in place of an end.
type Item struct {
	Kind        ItemKind
	Term, Index uint64
	Data        []byte
}

// ItemKind says what an item holds. The kinds lie below every partition's number.
type ItemKind int32

// The kinds. docs/storage.md gives their contents.
const (
	ItemEntry      ItemKind = -2 // an entry of Raft's log
	ItemMembership ItemKind = -3 // an entry that changes the voters or the learners
	ItemState      ItemKind = -4 // the term, the vote and the commit; every frame ends with one
	ItemManifest   ItemKind = -5 // what the partitions' own files hold
	ItemSnapshot   ItemKind = -6 // a manifest from the leader, which voids every earlier entry
)

func (k ItemKind) String() string {
	names := []string{"entry", "membership", "state", "manifest", "snapshot"}
	if i := int(ItemEntry - k); i >= 0 && i < len(names) {
		return names[i]
	}
	return fmt.Sprintf("kind_%d", int32(k))
}

// Item returns the run as an item, if the run is a node's.
func (r Run) Item() (Item, bool) {
	kind := ItemKind(r.Log.Partition)
	return Item{Kind: kind, Term: r.Log.Topic, Index: uint64(r.End), Data: r.data}, kind <= ItemEntry
}

// FullFrame is how many bytes of items a frame should have at most, unless it has only one entry.
const FullFrame = fullFrame / 2

const scarceFileBytes = 64 << 10

// A Place is where an item's data is.
type Place struct {
	File      int64 // the index of the file's first frame
	Pos       int64
	Size, CRC uint32
}

func placeOf(f *journalFile, framePos int64, run Run) Place {
	return Place{File: f.base, Pos: framePos + run.Pos, Size: uint32(run.Size), CRC: record.Checksum(0, run.data)}
}

// NodeJournal returns the journal of a scheduler whose Env is Replicated.
func (s *Scheduler) NodeJournal() NodeJournal { return NodeJournal{s, s.journal} }

// IsANodes reports whether the journal has a node's items, which one machine must not discard.
func (s *Scheduler) IsANodes() bool {
	s.journal.mu.Lock()
	defer s.journal.mu.Unlock()
	return slices.ContainsFunc(s.journal.files, func(f *journalFile) bool {
		for id := range f.needed {
			if ItemKind(id.Partition) <= ItemEntry {
				return true
			}
		}
		return false
	})
}

// Each calls visit with every item, in the order written. visit must not keep the data. Call it
// before the first Append.
func (j NodeJournal) Each(visit func(Item, Place) error) error {
	for _, f := range j.sealedFiles() {
		next := f.base
		err := f.eachFrame(j.env.FS, f.end, func(frame Frame) error {
			if !frame.Intact || frame.Index != next {
				return Damage{File: f.path, What: fmt.Sprintf("its frame %d is bad or missing", next)}
			}
			next++
			for run := range frame.Runs() {
				item, _ := run.Item()
				if err := visit(item, placeOf(f, 0, run)); err != nil {
					return err
				}
			}
			return nil
		})
		if err == nil && next != f.end {
			err = Damage{File: f.path, What: fmt.Sprintf("its frame %d is bad or missing", next)}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Loss describes the first damage that may have cost the journal an item, or returns "".
func (j NodeJournal) Loss() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, loss := range j.losses {
		if !strings.HasSuffix(loss.file, CheckpointName) {
			return loss.file + ": " + loss.what
		}
	}
	j.losses = nil // the checkpoint is written again at the next upkeep
	return ""
}

// Append writes the items as one frame, syncs it, and appends their places to places. On a full
// disk it spends the reserve. After an error other than vfs.ErrUnsure it may be tried again.
func (j NodeJournal) Append(term uint64, items []Item, places []Place) ([]Place, error) {
	j.writeMu.Lock()
	defer j.writeMu.Unlock()
	if err := j.removedFile(); err != nil {
		return places, err
	}
	if j.failure != nil {
		return places, j.failure
	}
	j.term = int64(term)
	err := j.env.withReserve(func() error {
		j.frame.reset()
		for _, item := range items {
			copy(j.frame.add(LogID{item.Term, int32(item.Kind)}, int64(item.Index), len(item.Data)), item.Data)
		}
		return j.addFrame()
	})
	if errors.Is(err, vfs.ErrUnsure) {
		j.failure = err
	}
	if err != nil {
		return places, err
	}
	a, frame := j.active, j.frame.sealed
	for run := range frame.Runs() {
		places = append(places, placeOf(a.journalFile, a.pos-frame.Size, run))
	}
	// On a full disk the files are small, so that they are soon dropped and their room is used again.
	if a.pos >= a.limit || a.pos >= scarceFileBytes && j.env.isShortOfRoom() {
		j.warn("close a file of the journal", j.sealActive())
	}
	return places, nil
}

// removedFile fails once CheckFiles has found that the active file lost its name. One machine can
// flush its logs instead, but a node has promised its peers to keep those entries.
func (j NodeJournal) removedFile() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, d := range j.misplaced {
		if strings.HasSuffix(d.File, JournalSuffix) {
			return vfs.Unsure(fmt.Errorf("%s was removed or replaced while in use", d.File))
		}
	}
	return nil
}

// Frames counts the frames that have ever been synced. It never falls, unless the directory is
// replaced by an older copy.
func (j NodeJournal) Frames() int64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.synced.Offset
}

// Files lists the journal's files, oldest first, as a Place names them.
func (j NodeJournal) Files() (files []int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, f := range j.files {
		files = append(files, f.base)
	}
	return files
}

// Read returns the data of items that lie in one file, checked.
func (j NodeJournal) Read(places []Place) (items [][]byte, err error) {
	path := newJournalFile(j.dir, places[0].File, false).path
	file, err := j.env.FS.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	for _, at := range places {
		data := make([]byte, at.Size)
		if n, err := file.ReadAt(data, at.Pos); n < len(data) {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		if record.Checksum(0, data) != at.CRC {
			return nil, fmt.Errorf("%s: bytes %d to %d are bad", path, at.Pos, at.Pos+int64(at.Size)-1)
		}
		items = append(items, data)
	}
	return items, nil
}

// DropBefore drops the files that are older than file.
func (j NodeJournal) DropBefore(file int64) error {
	j.scheduler.upkeepMu.Lock()
	defer j.scheduler.upkeepMu.Unlock()
	j.mu.Lock()
	for _, f := range j.files {
		if f.base < file {
			clear(f.needed)
		}
	}
	j.mu.Unlock()
	return j.env.withReserve(j.dropUnneeded)
}
