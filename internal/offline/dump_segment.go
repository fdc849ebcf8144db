package offline

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/record"
)

func (d dumper) segment() (err error) {
	size, err := d.fsys.Size(d.path)
	if err != nil {
		return err
	}
	f, err := d.fsys.Open(d.path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	base, named := commitlog.SegmentBase(filepath.Base(d.path))
	if !named {
		base = commitlog.AnyBase
	}
	if !named || commitlog.IsCompressed(d.path) {
		table, err := commitlog.ReadBlockTable(f, size, base)
		if err != nil {
			return err
		}
		if named || !table.Lost() {
			return d.compressed(f, size, table)
		}
		base, err = commitlog.BaseFromHeader(f)
		if errors.Is(err, envelope.ErrDamaged) {
			return errors.New("this is not a segment, an index, a file of the journal, or a checkpoint, settings or format file")
		}
		if err != nil {
			return err
		}
	}
	return d.plain(f, size, base)
}

// compressed shows each block, and then the batches that begin in it.
func (d dumper) compressed(f io.ReaderAt, size int64, table *commitlog.BlockTable) error {
	if table.Lost() {
		return d.item("bad", Field{"position", 0}, Field{"bytes", size})
	}
	err := d.item("segment", Field{"offset", table.Begin().Offset}, timeField(table.Begin().Time),
		Field{"compression", "zstd"}, Field{"plain_bytes", table.End().Pos}, Field{"bad_tables", table.BadCopies})
	sc := table.NewScanner(f, commitlog.NoLimit)
	defer sc.Close()
	for i := 1; i < len(table.Blocks) && err == nil; i++ {
		block, next := table.Blocks[i-1], table.Blocks[i]
		err = d.item("block", Field{"file_position", block.FilePos}, Field{"stored_bytes", next.FilePos - block.FilePos},
			Field{"position", block.Begin.Pos}, Field{"bytes", next.Begin.Pos - block.Begin.Pos}, Field{"offset", block.Begin.Offset})
		for err == nil && sc.At.Pos < next.Begin.Pos {
			err = d.nextInBlocks(sc)
		}
	}
	return err
}

func (d dumper) nextInBlocks(sc *commitlog.Scanner) error {
	if header := sc.Next(); header != nil {
		return d.batch(header, sc)
	}
	pos := sc.At.Pos
	sc.Resync()
	if err := sc.Err(); err != nil {
		return err
	}
	return d.item("bad", Field{"position", pos}, Field{"bytes", sc.At.Pos - pos})
}

func (d dumper) plain(f io.ReaderAt, size, base int64) error {
	begin, err := commitlog.ReadSegmentHeader(f, base)
	if errors.Is(err, envelope.ErrDamaged) {
		err = d.item("bad", Field{"position", 0}, Field{"bytes", min(size, begin.Pos)})
	} else if err == nil {
		err = d.item("segment", Field{"offset", base}, timeField(begin.Time))
	}
	sc := commitlog.NewScanner(f, begin, commitlog.Mark{Offset: commitlog.NoLimit, Pos: size})
	defer sc.Close()
	for err == nil && !sc.Done() {
		if header := sc.Next(); header != nil {
			err = d.batch(header, sc)
		} else {
			err = d.badBytes(sc)
		}
	}
	return err
}

func (d dumper) badBytes(sc *commitlog.Scanner) error {
	pos := sc.At.Pos
	sc.Resync()
	length, err := sc.NonZero(pos, sc.At.Pos)
	if err = errors.Join(err, sc.Err()); err != nil {
		return err
	}
	kind := "bad"
	if length == 0 && sc.Done() {
		kind = "zeros"
	}
	return d.item(kind, Field{"position", pos}, Field{"bytes", sc.At.Pos - pos})
}

// batch shows the batch that the scanner has just stepped over.
func (d dumper) batch(header record.Batch, sc *commitlog.Scanner) error {
	b, err := sc.ReadBatch(header, new(bytes.Buffer))
	if err != nil {
		return err
	}
	return d.wholeBatch(b, sc.At.Pos-b.Size(), filepath.Base(filepath.Dir(d.path)))
}

// wholeBatch shows a batch. log is the name of its log, if that is an internal one.
func (d dumper) wholeBatch(b record.Batch, pos int64, log string) error {
	fields := []Field{{"position", pos}, {"bytes", b.Size()}, {"offset", b.Offset()}, {"count", b.Count()}, timeField(b.Time())}
	if b.IsGap() {
		return d.item("gap", fields...)
	}
	if b.Producer() != 0 {
		fields = append(fields, Field{"producer", fmt.Sprintf("%016x", b.Producer())}, Field{"sequence", b.Sequence()})
	}
	if err := d.item("batch", fields...); err != nil || !d.records {
		return err
	}
	switch log {
	case datadir.OffsetsName:
		return d.entries(b)
	case datadir.QueuesName:
		return d.queueEntries(b)
	case datadir.ScheduledName:
		return d.scheduledEntries(b)
	}
	var r record.Record
	records := b.Records()
	for offset := b.Offset(); records.Next(&r); offset++ {
		if !r.HasTime {
			r.Time = b.Time()
		}
		if err := d.item("record", Field{"offset", offset}, timeField(r.Time),
			Field{"key", r.Key}, Field{"value", r.Value}, Field{"headers", r.Headers}); err != nil {
			return err
		}
	}
	return records.Err()
}
