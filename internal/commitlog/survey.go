package commitlog

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/vfs"
)

// A survey reads a partition's files and changes nothing. It is the one place
// that decides what is synced, what is torn and what is damaged. Recovery acts on
// it, and so do `weir verify` and `weir repair`.
//
// A sealed segment was synced in full, and ends where its successor begins. The
// checkpoint divides the newest segment in two:
//
//	| header | known to be synced | perhaps synced, perhaps torn | zeros |
//	                              ^ checkpoint
//
// A bad byte on the left is damage. The first bad byte on the right ends the log, and all from
// there on is a torn tail. A good batch after that byte does not make it damage, because unsynced
// sectors reach the disk in any order.
//
// A batch on the right that the disk cannot read is another matter: it may be whole, and
// acknowledged. It is damage, and the log goes on to the last intact batch after it.

// Survey is what a partition's files hold.
type Survey struct {
	// Checkpoint is the checkpoint on the disk. If it is lost, Start is where the first segment
	// begins, and the other fields are zero.
	Checkpoint     Checkpoint
	CheckpointLost bool
	Segments       []*SegmentSurvey // the files that are there, by offset
	Head           *Hole            // the retained offsets before the first of Segments, or nil
	Findings       []Finding        // all the damage in what was read, oldest first

	// Newest is the last of Segments, or nil if the newest segment is gone.
	Newest *SegmentSurvey
	Synced Mark  // how far Newest is known to have been synced
	End    Mark  // where the log ends
	Torn   int64 // how many bytes follow End, not counting the zeros that end the file

	superseded     []string        // compressed segments whose plain files are still there
	unreadableEnd  bool            // what follows End cannot be read, and so is not known to be torn
	checkpointFile *checkpointFile // the state of its two copies, for the log that will save it next
}

// SegmentSurvey is what one segment's file holds.
type SegmentSurvey struct {
	Path string
	Size int64
	// Begin is where its batches begin. With a bad header, Begin.Time is the next
	// append time that could be read.
	Begin     Mark
	BadHeader bool
	Holes     []*Hole
	Table     *BlockTable // of a compressed segment

	index      []Mark
	unreadable bool // of the newest: the disk cannot read some of its header or its batches
}

// Hole is a run of bad bytes, and the offsets that belong there. Either may be
// empty. To.Time is the latest that those records can have been appended.
type Hole struct{ From, To Mark }

// Finding is one piece of damage, and its kind.
type Finding struct {
	Kind FindingKind
	Damage
}

// FindingKind says what is wrong.
type FindingKind int

// The kinds of finding.
const (
	LostCheckpoint FindingKind = iota
	LostOldest                 // the segments from the start on
	LostNewest                 // the segment that the checkpoint names, or a later one
	BadHeader
	BadBytes       // where batches should be
	MissingBytes   // a segment is cut short, or its successor is gone
	LostPartition  // every segment, and the checkpoint
	UnreadableCopy // of the checkpoint, whose other copy is good
	UnreadableEnd  // of the newest segment, past the checkpoint
	Noted          // by an earlier start
	BadTable       // of a compressed segment: one copy, or both
)

// Scope says which segments a survey reads.
type Scope int

// The scopes.
const (
	NewestSegment Scope = iota // enough to find where the log ends
	AllSegments                // every one that has not expired
)

// Visit is called with the header of each intact batch, in order, and with how many of the
// batch's offsets are retained. sc has just stepped over the batch, so sc.ReadBatch can fetch the
// rest of it.
type Visit func(header record.Batch, retained int64, sc *Scanner) error

// surveyor is a survey under way.
type surveyor struct {
	*Survey
	fsys    vfs.FS
	dir     string
	names   []string // in dir
	visit   Visit
	undated []*Mark // the ends of holes, waiting for the next append time that can be read
}

// TakeSurvey reads a partition. An error means that the files could not be examined, and never
// stands for damage. With an error it also returns what it had found so far.
func TakeSurvey(fsys vfs.FS, dir string, scope Scope, visit Visit) (*Survey, error) {
	v := &surveyor{Survey: &Survey{}, fsys: fsys, dir: dir, visit: visit}
	if err := v.list(); err != nil {
		return v.Survey, err
	}
	v.findLostFiles()
	if err := v.findLostSuccessor(); err != nil {
		return v.Survey, err
	}
	for i, s := range v.Segments {
		var err error
		switch {
		case s == v.Newest:
			err = v.readFile(s, v.scanNewest)
		case scope == AllSegments:
			err = v.readSealed(s, v.successorOf(i))
		}
		if err != nil {
			return v.Survey, fmt.Errorf("%s: %w", s.Path, err)
		}
	}
	known := v.Checkpoint
	if v.Newest == nil {
		v.End = Mark{Offset: known.Synced.Offset, Pos: SegmentHeaderSize, Time: known.Synced.Time}
	}
	if v.Newest == nil && (!v.CheckpointLost || len(v.Segments) > 0) {
		gone := lostSegment(SegmentPath(dir, known.Segment), known.Segment, v.End.Offset)
		gone.Unsized = gone.From == gone.To // the lost segment may have been written to since the checkpoint
		v.found(LostNewest, gone)
	}
	v.date(known.Synced.Time)
	return v.Survey, nil
}

// list reads the checkpoint and finds the segments. A missing directory counts as empty.
func (v *surveyor) list() (err error) {
	if v.checkpointFile, err = readCheckpoint(v.fsys, v.dir); err != nil && !errors.Is(err, envelope.ErrDamaged) {
		return fmt.Errorf("%s: %w", filepath.Join(v.dir, CheckpointName), err)
	}
	v.Checkpoint, v.CheckpointLost = v.checkpointFile.last, v.checkpointFile.lost
	v.names, err = v.fsys.List(v.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if slices.Contains(v.names, DamageNoteName) {
		if err := v.readNote(); err != nil {
			return err
		}
	}
	for _, name := range v.names {
		base, ok := SegmentBase(name)
		if !ok {
			continue
		}
		s := &SegmentSurvey{Path: filepath.Join(v.dir, name), Begin: Mark{Offset: base, Pos: SegmentHeaderSize}}
		if _, alsoPlain := slices.BinarySearch(v.names, PlainPath(name)); alsoPlain && IsCompressed(name) {
			v.superseded = append(v.superseded, s.Path)
			continue
		}
		if s.Size, err = v.fsys.Size(s.Path); err != nil {
			return err
		}
		v.Segments = append(v.Segments, s)
	}
	return nil
}

func (v *surveyor) readNote() error {
	noted, err := readDamageNote(v.fsys, v.dir)
	for _, d := range noted {
		d.Unsized = true
		v.found(Noted, d)
	}
	return err
}

// findLostFiles compares the segments' names with the checkpoint.
func (v *surveyor) findLostFiles() {
	known := &v.Checkpoint
	first := known.Segment
	if n := len(v.Segments); n > 0 {
		first = v.Segments[0].Begin.Offset
		if last := v.Segments[n-1]; last.Begin.Offset >= known.Segment {
			v.Newest = last
		}
	}
	path := filepath.Join(v.dir, CheckpointName)
	switch {
	case v.CheckpointLost && len(v.Segments) == 0:
		v.found(LostPartition, Damage{File: v.dir, What: "its segments and its checkpoint are gone", Unsized: true})
	case v.CheckpointLost:
		known.Start = first
		v.found(LostCheckpoint, Damage{File: path, From: first, To: first, What: "it is bad or missing"})
	case v.checkpointFile.unreadable:
		v.found(UnreadableCopy, Damage{File: path, What: unreadableCopy})
	}
	if known.Start < first {
		v.found(LostOldest, lostOldest(v.dir, known.Start, first))
		v.Head = v.hole(Mark{Offset: known.Start, Pos: SegmentHeaderSize}, Mark{Offset: first, Pos: SegmentHeaderSize})
	}
}

// findLostSuccessor detects a lost segment that no checkpoint names. A segment is compressed or
// given an index only once it is sealed and its successor is on the disk. So if the last segment
// is compressed or has an index, its successor has been lost.
func (v *surveyor) findLostSuccessor() error {
	if v.Newest != nil && IsCompressed(v.Newest.Path) {
		return v.readFile(v.Newest, v.endAfterCompressed)
	}
	if v.Newest == nil || v.Newest.Size <= SegmentHeaderSize || !slices.Contains(v.names, filepath.Base(IndexPath(v.Newest.Path))) {
		return nil
	}
	file, _ := vfs.ReadFile(v.fsys, IndexPath(v.Newest.Path)) // an index that cannot be read proves nothing
	if size, _, err := DecodeIndex(file, nil); err == nil && size == v.Newest.Size {
		v.found(LostNewest, Damage{File: v.dir, What: "its newest segment is gone", Unsized: true})
	}
	return nil
}

// endAfterCompressed makes the survey go on as if the checkpoint named the successor of the last segment.
func (v *surveyor) endAfterCompressed(last *SegmentSurvey, f io.ReaderAt) error {
	table, err := ReadBlockTable(f, last.Size, last.Begin.Offset)
	if err != nil {
		return fmt.Errorf("%s: %w", last.Path, err)
	}
	if table.Lost() {
		return fmt.Errorf("%s is damaged, and nothing else tells where its partition ends: restore a backup, or move the file away", last.Path)
	}
	end := table.End()
	v.Newest, v.Checkpoint.Segment = nil, end.Offset
	v.Checkpoint.Synced = Mark{Offset: end.Offset, Pos: SegmentHeaderSize, Time: end.Time}
	return nil
}

// successorOf is the offset at which the ith segment, a sealed one, must end.
func (v *surveyor) successorOf(i int) int64 {
	if i+1 < len(v.Segments) {
		return v.Segments[i+1].Begin.Offset
	}
	return v.Checkpoint.Segment // that segment is gone
}

func (v *surveyor) readSealed(s *SegmentSurvey, successor int64) error {
	if successor <= v.Checkpoint.Start { // the segment has expired, and is about to be removed
		return nil
	}
	scan := v.scanSealed
	if IsCompressed(s.Path) {
		scan = v.scanCompressed
	}
	return v.readFile(s, func(s *SegmentSurvey, f io.ReaderAt) error { return scan(s, f, successor) })
}

func (v *surveyor) readFile(s *SegmentSurvey, scan func(*SegmentSurvey, io.ReaderAt) error) error {
	f, err := v.fsys.Open(s.Path)
	if err != nil {
		return err
	}
	return errors.Join(scan(s, f), f.Close())
}

// found adds a finding, unless an earlier start has noted the same damage.
func (v *surveyor) found(kind FindingKind, d Damage) {
	if d.Unsized && slices.Contains(v.Findings, Finding{Noted, d}) {
		return
	}
	v.Findings = append(v.Findings, Finding{kind, d})
}

func (v *surveyor) hole(from, to Mark) *Hole {
	h := &Hole{from, to}
	v.undated = append(v.undated, &h.To)
	return h
}

// date gives the holes just passed the append time of the batch after them. If they had the time
// of the batch before them, a seek by time could skip lost records without reporting them.
func (v *surveyor) date(time int64) {
	for _, m := range v.undated {
		m.Time = max(m.Time, time)
	}
	v.undated = v.undated[:0]
}
