package commitlog

import (
	"bytes"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/record"
)

// holding appends one batch with these values, and returns its position.
func (r *rig) holding(values ...[]byte) int64 {
	b, pos := record.Begin(nil), r.written.Pos
	for _, v := range values {
		b = b.Append(&record.Record{Value: v})
	}
	b.Seal(0, 0, len(values))
	check(r.t, r.wait(r.start(b, NoOldest)).err)
	return pos
}

// run is two batches that follow on, as a value might hold them.
func run(offset int64) []byte { return slices.Concat(stamped(offset), stamped(offset+1)) }

var noHeader = make([]byte, record.HeaderSize)

func TestResyncIgnoresABatchInsideAValue(t *testing.T) {
	r := newRig(t)
	r.fill(1, 1)
	pos := r.holding(append(stamped(1), "and more"...))
	r.fill(1, 1)
	disk := r.stop()
	overwrite(t, disk, first, pos+4, []byte{0xff}) // its length
	r.reopen(disk).lacks(1, 2, 3)
}

func TestResyncIgnoresRunsInsideValues(t *testing.T) {
	for name, values := range map[string][][]byte{"one": {run(5)}, "ascending": {run(5), run(7)}, "twice": {run(5), run(5)}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.fill(1, 1)
			pos, after := r.holding(values...), 1+int64(len(values))
			r.fill(20, 1)
			disk := r.stop()
			overwrite(t, disk, first, pos, noHeader)
			r.reopen(disk).lacks(1, after, after+20)
		})
	}
}

func TestResyncKeepsARunThatALaterValueContradicts(t *testing.T) {
	r := newRig(t)
	r.fill(12, 1)
	pos := r.holding(stamped(5))
	disk := r.stop()
	overwrite(t, disk, first, position(1, 1), noHeader)
	overwrite(t, disk, first, pos, noHeader)
	r = r.reopen(disk)
	for offset := int64(2); offset < 11; offset++ {
		_, err := r.read(offset, 1)
		check(t, err)
	}
}

type exported struct{ bytes.Buffer }

func (*exported) Start(int64) error                                   { return nil }
func (e *exported) Run(_, _ int64, write func(io.Writer) error) error { return write(e) }

func TestExportResyncsAsAReadDoes(t *testing.T) {
	r := newRig(t)
	r.clock.pass(time.Hour) // so that the batches in the value are too old to fit
	r.fill(1, 1)
	check(t, r.Roll())
	pos := r.holding(run(1), nil, nil)
	r.fill(5, 1)
	disk := r.stop()
	overwrite(t, disk, SegmentPath(dir, 1), pos, noHeader)
	var e exported
	lost, err := r.reopen(disk).Export(&e)
	check(t, err)
	if len(lost) != 1 || lost[0].From != 1 || lost[0].To != 4 {
		t.Fatalf("the backup lacks %v, want offsets 1 to 3", lost)
	}
}
