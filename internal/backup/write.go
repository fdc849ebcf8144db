package backup

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/ledger"
	"github.com/weirmq/weir/internal/settings"
)

// commitsPerBatch keeps a batch of commits far below the largest that can be read.
const commitsPerBatch = 4096

// Write writes an archive of a running broker. It holds every record and commit
// that was acknowledged before the call and has not expired.
//
// Damage does not stop it, since a failing disk is when a backup matters most.
// An error with the code Damaged means that the archive is whole and can be
// restored, but lacks what could not be read. After any other it is cut short.
func Write(ctx context.Context, b *broker.Broker, w io.Writer) error {
	a := newArchiveWriter(w)
	if err := a.add(firstName, envelope.Seal(firstMagic, nil)); err != nil {
		return err
	}
	dates := b.Dates() // first: if these trust the clock, the backoffs go by it already
	queues, done := b.SnapshotQueues()
	defer done()
	commits, lost := b.Snapshot(), b.CommitDamage()
	for chunk := range slices.Chunk(commits, commitsPerBatch) {
		if err := a.add(commitsName, ledger.EncodeEntries(chunk)); err != nil {
			return err
		}
	}
	if err := writeQueues(a, queues); err != nil {
		return err
	}
	if err := writeDates(a, dates); err != nil {
		return err
	}
	damage, err := writeScheduled(ctx, a, b)
	if err != nil {
		return err
	}
	lost = append(lost, damage...)
	for _, t := range b.Topics() {
		if t.Damage != nil {
			lost = append(lost, *t.Damage)
			continue
		}
		dir := path.Join(datadir.TopicsName, datadir.TopicDirName(t.ID, t.Name)+datadir.TopicSuffix)
		damage, err := writeTopic(ctx, a, dir, t)
		if errcode.Is(err, errcode.Unavailable) && b.Deleted(t) {
			damage, err = nil, a.add(path.Join(dir, deletedName), nil)
		}
		if err != nil {
			return err
		}
		lost = append(lost, damage...)
	}
	if err := a.finish(); err != nil || len(lost) == 0 {
		return err
	}
	return errcode.New(errcode.Damaged, "the backup lacks what is damaged, in %d place(s); the first: %v", len(lost), lost[0])
}

func writeTopic(ctx context.Context, a *archiveWriter, dir string, t *broker.Topic) (lost []commitlog.Damage, err error) {
	s := t.Settings()
	if err := a.add(path.Join(dir, datadir.SettingsName), datadir.SettingsFile(s)); err != nil {
		return nil, err
	}
	for _, p := range t.Partitions()[:s.Partitions] { // it may have grown since
		if _, _, err := p.SyncedRange(ctx); err != nil {
			return nil, err
		}
		damage, err := p.Export(partitionWriter{ctx, a, path.Join(dir, strconv.Itoa(int(p.Index))), p.HasCompressed()})
		if err != nil {
			return nil, err
		}
		lost = append(lost, damage...)
	}
	return lost, nil
}

type partitionWriter struct {
	ctx        context.Context
	archive    *archiveWriter
	dir        string
	compressed bool // some of its segments are
}

func (w partitionWriter) Start(offset int64) error {
	return w.archive.add(path.Join(w.dir, startName), envelope.SealInts(startMagic, offset, settings.Switch(w.compressed)))
}

func (w partitionWriter) Run(offset, size int64, write func(io.Writer) error) error {
	if err := w.ctx.Err(); err != nil {
		return err
	}
	if err := w.archive.begin(path.Join(w.dir, fmt.Sprintf("%020d%s", offset, batchesSuffix)), size); err != nil {
		return err
	}
	return write(w.archive.tar)
}
