package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/ledger"
	"github.com/weirmq/weir/internal/queuelog"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

// Summary is what an archive held.
type Summary struct {
	Taken          time.Time
	Topics, Groups int
	Records        int64
	Scheduled      int64 // records that were not yet due
	Gaps           int64 // offsets with no record: lost to damage, or expired during the backup
}

type restorer struct {
	ctx       context.Context
	fsys      vfs.FS
	dir       string
	archive   *archiveReader
	ledger    ledger.Ledger     // under the archive's identities
	queues    queuelog.Groups   // the same
	topics    map[uint64]*topic // those that are whole, by the archive's identities
	names     map[string]bool
	newIDs    map[uint64]uint64 // by the archive's identities
	scheduled map[uint64]int64  // how many records wait, by the archive's identities
}

type topic struct {
	id            uint64  // the new one
	ends          []int64 // of its partitions
	records, gaps int64
}

// Restore makes a data directory from an archive. dir must be missing, empty, or
// left by a restore that did not finish. No broker opens it unless the whole
// archive was sound and all is durable.
//
// Each topic gets a new identity. A client that is still running has offsets
// that the restored log will give to other records; this way it is told.
func Restore(ctx context.Context, fsys vfs.FS, dir string, archive io.Reader) (Summary, error) {
	a, err := openArchive(archive)
	if err != nil {
		return Summary{}, err
	}
	r := &restorer{
		ctx: ctx, fsys: fsys, dir: dir, archive: a, topics: map[uint64]*topic{}, names: map[string]bool{},
		newIDs: map[uint64]uint64{}, scheduled: map[uint64]int64{}, queues: queuelog.Groups{},
	}
	if err := datadir.Populate(fsys, dir, r.run); err != nil {
		return Summary{}, err
	}
	s := Summary{Taken: a.taken, Topics: len(r.topics), Groups: len(r.ledger.Groups) + len(r.queues)}
	for oldID, t := range r.topics {
		s.Scheduled += r.scheduled[oldID]
		s.Records, s.Gaps = s.Records+t.records, s.Gaps+t.gaps
	}
	return s, nil
}

// Each method below starts at its first entry, and stops at the first that is not its own.

func (r *restorer) run() error {
	a := r.archive
	err := r.next()
	for err == nil && a.name == commitsName {
		err = r.advance(a.batches(r.readCommits))
	}
	for err == nil && a.name == queuesName {
		err = r.advance(a.batches(r.readQueues))
	}
	if err == nil {
		err = r.restoreDates()
	}
	if err == nil {
		err = r.restoreScheduled()
	}
	for err == nil && a.name != endName {
		err = r.restoreTopic()
	}
	if err == nil {
		err = a.finish()
	}
	if err == nil {
		err = r.storeQueues()
	}
	if err != nil {
		return err
	}
	return r.writeCommits()
}

func (r *restorer) next() error {
	if err := r.ctx.Err(); err != nil {
		return err
	}
	return r.archive.next()
}

// advance moves on from the present entry, unless err says that it was bad.
func (r *restorer) advance(err error) error {
	if err != nil {
		return fmt.Errorf("the archive's entry %.300q: %w", r.archive.name, err)
	}
	return r.next()
}

func (r *restorer) unexpected() error {
	return fmt.Errorf("the archive is damaged or was altered: its entry %.300q is out of place", r.archive.name)
}

func (r *restorer) readCommits(b record.Batch) error {
	entries, err := ledger.DecodeEntries(b)
	for _, e := range entries {
		if e.Kind != ledger.EntryProducerIDs {
			err = errors.Join(err, settings.CheckGroupName(e.Group))
		}
		r.ledger.Apply(e)
	}
	return err
}

func (r *restorer) restoreTopic() error {
	a := r.archive
	prefix, isSettings := strings.CutSuffix(a.name, "/"+datadir.SettingsName)
	entry, inTopics := strings.CutPrefix(prefix, datadir.TopicsName+"/")
	oldID, name, suffix, ok := datadir.ParseTopicDir(entry)
	if !isSettings || !inTopics || !ok || suffix != datadir.TopicSuffix || r.names[name] || r.topics[oldID] != nil {
		return r.unexpected()
	}
	prefix += "/"
	t := &topic{id: r.newID(oldID)}
	dir := datadir.TopicPath(r.dir, t.id, name)
	s, err := r.restoreSettings(dir)
	if err := r.advance(err); err != nil {
		return err
	}
	for i := 0; i < int(s.Partitions) && a.name != prefix+deletedName; i++ {
		if err := r.restorePartition(t, s, prefix+strconv.Itoa(i)+"/", datadir.PartitionPath(dir, i)); err != nil {
			return err
		}
	}
	if a.name == prefix+deletedName {
		return r.advance(r.fsys.RemoveAll(dir))
	}
	r.topics[oldID], r.names[name] = t, true
	return r.fsys.SyncDir(dir)
}

func (r *restorer) restoreSettings(dir string) (settings.Topic, error) {
	data, err := r.archive.small()
	if err == nil {
		err = r.fsys.Mkdir(dir)
	}
	if err == nil {
		err = vfs.WriteFile(r.fsys, filepath.Join(dir, datadir.SettingsName), data)
	}
	if err != nil {
		return settings.Topic{}, err
	}
	return datadir.ReadSettings(r.fsys, dir)
}

func (r *restorer) restorePartition(t *topic, s settings.Topic, prefix, dir string) (err error) {
	a := r.archive
	if a.name != prefix+startName {
		return r.unexpected()
	}
	start, compressed, err := r.readStart()
	if err := r.advance(err); err != nil {
		return err
	}
	if compressed { // even if the setting is now off, or the plain records might pass retention-bytes
		s.Compression = settings.Zstd
	}
	log, err := commitlog.Import(r.fsys, dir, s, start)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	add := func(b record.Batch) error {
		if b.IsGap() {
			t.gaps += b.End() - log.End()
		} else {
			t.records += b.End() - log.End()
		}
		return log.Add(b)
	}
	for strings.HasPrefix(a.name, prefix) && strings.HasSuffix(a.name, batchesSuffix) {
		if err := r.advance(a.batches(add)); err != nil {
			return err
		}
	}
	t.ends = append(t.ends, log.End())
	return log.Finish()
}

func (r *restorer) readStart() (start int64, compressed bool, err error) {
	data, err := r.archive.small()
	if err != nil {
		return 0, false, err
	}
	fields, err := envelope.OpenInts(startMagic, data, 1)
	if err != nil {
		return 0, false, err
	}
	if fields[0] < 0 || fields[0] > 1<<62 {
		return 0, false, fmt.Errorf("no partition starts at offset %d", fields[0])
	}
	return fields[0], len(fields) > 1 && fields[1] == 1, nil
}

// writeCommits stores the ledger under the topics' new identities.
func (r *restorer) writeCommits() (err error) {
	r.ledger.DropTopics(func(id uint64) bool { return r.topics[id] == nil })
	entries := r.ledger.Snapshot()
	for i, e := range entries {
		if e.Kind == ledger.EntryProducerIDs {
			continue
		}
		t := r.topics[e.Topic]
		if e.Partition < 0 || int(e.Partition) >= len(t.ends) || e.Offset < 0 || e.Offset > t.ends[e.Partition] {
			return fmt.Errorf("the archive is inconsistent: group %q has committed offset %d of partition %d, which it does not hold", e.Group, e.Offset, e.Partition)
		}
		entries[i].Topic = t.id
	}
	log, err := commitlog.Import(r.fsys, filepath.Join(r.dir, datadir.OffsetsName), settings.Default(), 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	for chunk := range slices.Chunk(entries, commitsPerBatch) {
		b := ledger.EncodeEntries(chunk)
		b.Stamp(log.End(), r.archive.taken.UnixMilli())
		if err := log.Add(b); err != nil {
			return err
		}
	}
	return log.Finish()
}
