package explain

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/settings"
)

// modeRules says when each mode acknowledges a record.
var modeRules = map[int64]string{
	settings.Sync:     "after an fsync that starts at once",
	settings.Interval: "after the fsync that ends each sync interval",
	settings.Fast:     "after its write, before any fsync",
}

// TellExample runs the small crash that a seed means, and tells its story. It is an error if the broker breaks a promise.
func TellExample(ctx context.Context, w io.Writer, seed uint64) error {
	x, err := runSteadily(ctx, seed)
	if err != nil {
		return err
	}
	var p page
	p.line("One crash of the real broker, on a simulated disk (seed %d).", x.seed)
	p.line("The topic has one partition, whose records go in the segment file 0.log.")
	p.line("It is in %s mode, so a record is acknowledged %s.", settings.DurabilityNames[x.mode], modeRules[x.mode])
	x.tellWorkload(&p)
	if err := x.tellCrash(&p); err != nil {
		return err
	}
	x.tellRecovery(&p)
	broken := x.tellVerdict(&p)
	_, err = io.WriteString(w, p.String())
	return errors.Join(broken, err)
}

func (x *example) tellWorkload(p *page) {
	p.section("Before the crash")
	for _, m := range x.before {
		p.event(m.event)
	}
}

func (x *example) tellCrash(p *page) error {
	if x.power {
		p.section("The power is cut")
		p.line("   The disk keeps all that was synced. Any other sector (512 bytes) may be kept, lost or half written.")
	} else {
		p.section("The broker is killed")
		p.line("   The kernel lives on, and keeps all that was written, synced or not.")
	}
	written, err := readFile(x.before[len(x.before)-1].disk, x.segment)
	if err != nil {
		return err
	}
	kept, err := readFile(x.crashed, x.segment)
	if err != nil {
		return err
	}
	const row = "   %-6v  %-14s  %-12s  %s"
	p.line("\n"+row, "RECORD", "BYTES OF 0.log", "ACKNOWLEDGED", "WHAT IS THERE NOW")
	from := commitlog.SegmentHeaderSize
	for i, value := range x.values[:x.sent()] {
		to := from + len(batchOf(value))
		fate := fateOfBatch(x.whole[from:to], cut(written, from, to), cut(kept, from, to))
		p.line(row, i, fmt.Sprintf("%d to %d", from, to), yesOrNo(x.acknowledged(i)), fate)
		from = to
	}
	return nil
}

// cut is data[from:to], or as much of that as there is.
func cut(data []byte, from, to int) []byte { return data[min(from, len(data)):min(to, len(data))] }

func yesOrNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}

// fateOfBatch compares a batch with its place in the file, before the crash and after it.
func fateOfBatch(batch, written, kept []byte) string {
	isBlank := func(data []byte) bool { return len(bytes.Trim(data, "\x00")) == 0 }
	switch {
	case bytes.Equal(kept, batch):
		return "all of it"
	case isBlank(written):
		return "nothing: it was still in the broker's memory"
	case isBlank(kept):
		return "nothing: it was written, but never reached the disk"
	}
	wrong := len(batch) - len(kept)
	for i := range kept {
		if kept[i] != batch[i] {
			wrong++
		}
	}
	return fmt.Sprintf("a TORN batch: %d of its %d bytes are wrong or missing", wrong, len(batch))
}

func (x *example) tellRecovery(p *page) {
	s := x.survey
	p.section("A new broker recovers the partition")
	p.line("   The checkpoint says that 0.log was synced up to byte %d. A bad batch before that", s.Synced.Pos)
	p.line("   would be damage. After that, the first bad or missing batch ends the log.")
	if s.End == s.Synced {
		p.line("   No intact batch follows the checkpoint, so the log ends there.")
	} else {
		p.line("   The checksums hold up to byte %d, so the log ends there. The bytes from %d to %d", s.End.Pos, s.Synced.Pos, s.End.Pos)
		p.line("   are not known to be on the disk, so they are written again and synced before anyone reads.")
	}
	switch {
	case s.Torn > 0:
		p.line("   The file has %d bytes after that: a torn tail. No fsync covered them, and they are cut off.", s.Torn)
	case s.Newest != nil && s.Newest.Size > s.End.Pos:
		p.line("   Only zeros follow the end, and they are cut off.")
	}
	p.line("")
	for _, m := range x.recovery {
		p.event(m.event)
	}
}

// tellVerdict compares what the new broker serves with what the producer was told.
func (x *example) tellVerdict(p *page) (broken error) {
	p.section("What a consumer now reads")
	for i := range max(x.sent(), len(x.served)) {
		verdict, kept := x.judge(i)
		p.line("   record %d %s", i, verdict)
		if !kept {
			broken = errors.New("a record is not as the producer was told")
		}
	}
	for _, d := range x.damage {
		p.line("   %v", d)
		broken = errors.Join(broken, errors.New("a crash was taken for damage"))
	}
	if broken == nil {
		p.line("\nNo promise was broken. For another crash: weir-crash explain --seed %d", x.seed+1)
	}
	return broken
}

// judge says what became of a record, and whether the promises allow that.
func (x *example) judge(offset int) (verdict string, allowed bool) {
	served := offset < len(x.served)
	switch {
	case served && (offset >= x.sent() || !bytes.Equal(x.served[offset], x.values[offset])):
		return "is NOT WHAT WAS SENT.", false
	case served && x.acknowledged(offset):
		return "is there. It was acknowledged.", true
	case served:
		return "is there, though it was not acknowledged. If the producer sends it again, it may be stored twice.", true
	case x.mustSurvive(offset):
		return "is LOST, though it was acknowledged.", false
	case x.acknowledged(offset):
		return "is gone. It was acknowledged but not synced, and fast mode allows a power cut to take it.", true
	}
	return "is gone. It was not acknowledged, so the producer knows to send it again.", true
}
