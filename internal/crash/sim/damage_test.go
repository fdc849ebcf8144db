package sim

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/ledger"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func gone([]byte) []byte { return nil }

func TestIndexIsMissingEmptyOrScrambled(t *testing.T) {
	r := newRig(t)
	_, err := r.CreateTopic(r.ctx, "t", weir.SegmentBytes(128<<10))
	check(t, err)
	want := r.produce("t", numbered("v", 30, 10_000)...)
	r.stop()
	disk, indexes := r.disk, files(r.disk, "t", ".idx")
	for name, harm := range map[string]func([]byte) []byte{
		"missing":   gone,
		"empty":     func(b []byte) []byte { return b[:0] },
		"scrambled": func(b []byte) []byte { slices.Reverse(b[20:]); return b },
		"another's": func([]byte) []byte { return contents(t, disk, indexes[1]) },
	} {
		r.restart(rewrite(t, disk, indexes[0], harm))
		for _, from := range []int64{9, 0, 5} {
			got, err := r.read("t", weir.FromOffset(from))
			check(t, err)
			same(t, got, want[from:])
		}
		r.expectHealthy()
		if !bytes.Equal(contents(t, r.disk, indexes[0]), contents(t, disk, indexes[0])) {
			t.Errorf("an index that was %s is not rebuilt", name)
		}
	}
}

func TestSegmentIsFlippedCutShortOrGoneAfterACleanStop(t *testing.T) {
	const perSegment = 3
	r := newRig(t)
	r.create("t")
	r.create("other")
	want, other := r.produce("t", numbered("v", 3*perSegment, 1200)...), r.produce("other", "intact")
	r.stop()
	disk := r.disk
	for _, c := range []struct {
		name     string
		harm     func([]byte) []byte
		from, to int // the batches lost, within the segment
	}{
		{"flipped", func(b []byte) []byte { b[len(b)/2] ^= 4; return b }, 1, 2},
		{"cut short", func(b []byte) []byte { return b[:len(b)/2] }, 1, 3},
		{"emptied", func(b []byte) []byte { return b[:0] }, 0, 3},
		{"gone", gone, 0, 3},
	} {
		for i, segment := range files(disk, "t", ".log") {
			from, to := i*perSegment+c.from, i*perSegment+c.to
			named := fmt.Sprintf("offsets %d to %d", from, to-1)
			r.restart(rewrite(t, disk, segment, c.harm))
			r.produce("t", "new")
			for range 2 { // damage is still known after another start
				got, err := r.read("t", weir.FromStart())
				if !errors.Is(err, weir.ErrDamaged) || !strings.Contains(err.Error(), named) || !strings.Contains(err.Error(), filepath.Dir(segment)) ||
					c.name != "gone" && !strings.Contains(err.Error(), segment) || !strings.Contains(r.problems(), named) {
					t.Fatalf("segment %d %s: want %s, got %v", i, c.name, named, err)
				}
				same(t, got, want[:from])
				got, err = r.read("t", weir.FromOffset(int64(to)))
				check(t, err)
				same(t, got, slices.Concat(want[to:], []string{"new"}))
				r.expect("other", other...)
				r.restart(r.disk.PowerCut(0))
			}
		}
	}
}

func TestTopicsMetadataIsUnreadable(t *testing.T) {
	r := newRig(t)
	r.create("t")
	r.create("other")
	r.produce("t", "read")
	r.consume("g", "t")
	r.produce("t", "unread")
	r.stop()
	disk, name := r.disk, files(r.disk, "t", datadir.SettingsName)[0]
	for _, harm := range []func([]byte) []byte{gone, func(b []byte) []byte { return b[:len(b)/2] }} {
		r.restart(rewrite(t, disk, name, harm))
		if _, err := r.Produce(r.ctx, "t", weir.Record{}); !errors.Is(err, weir.ErrDamaged) || !strings.Contains(r.problems(), name) {
			t.Fatalf("produce: %v; health: %s", err, r.problems())
		}
		for range 10 { // enough commits for a snapshot, which must keep the damaged topic's
			want := r.produce("other", "works")
			same(t, r.consume("g", "other"), want)
		}
		r.stop()
		f, err := r.disk.Create(name)
		check(t, err)
		_, err = f.WriteAt(contents(t, disk, name), 0)
		check(t, errors.Join(err, f.Close()))
		r.restart(r.disk)
		r.expect("t", "read", "unread")
		same(t, r.consume("g", "t"), []string{"unread"})
	}
}

// served is all that a broker will tell, by what was asked. Damage is told as an error.
func served(t *testing.T, b *broker.Broker) map[string]any {
	t.Helper()
	all := map[string]any{}
	for _, topic := range b.Topics() {
		all[topic.Name] = topic.Settings()
		if topic.Damage != nil {
			all[topic.Name] = *topic.Damage
		}
		for _, p := range topic.Partitions() {
			start, end := p.Range()
			where := fmt.Sprintf("%s/%d", topic.Name, p.Index)
			all[where+" range"] = [2]int64{start, end}
			all[where+" commit"], _ = b.Committed("g", p)
			for offset := start; offset < end; offset++ {
				all[fmt.Sprint(where, " offset ", offset)] = servedAt(t, p, offset)
			}
		}
	}
	return all
}

func servedAt(t *testing.T, p *broker.Partition, offset int64) any {
	t.Helper()
	span, err := p.Read(offset, 1)
	if d, ok := errors.AsType[commitlog.Damage](err); ok && d.From <= offset && offset < d.To {
		return d
	}
	check(t, err)
	defer span.Close()
	data, err := span.AppendTo(nil)
	check(t, err)
	return string(data)
}

// smallDirectory has every kind of file, and batches of two records.
func smallDirectory(t *testing.T) *simfs.FS {
	t.Helper()
	r := newRig(t)
	r.create("t", weir.Partitions(2))
	for i := range 6 {
		two := []weir.Record{{Value: []byte{byte(i)}, Partition: new(i / 5)}, {Key: []byte("key"), Partition: new(i / 5)}}
		_, err := r.Produce(r.ctx, "t", two...)
		check(t, err)
		if i == 2 {
			r.consume("g", "t")
			check(t, r.broker.Topics()[0].Partitions()[0].Roll())
		}
	}
	r.stop()
	return r.disk
}

func TestFlippingEachByteIsHarmlessOrReported(t *testing.T) {
	disk := smallDirectory(t)
	open := func(disk *simfs.FS) (map[string]any, []commitlog.Damage) {
		b, err := broker.Open(config(disk, new(clock)))
		check(t, err)
		defer func() { check(t, b.Close()) }()
		return served(t, b), b.Damage()
	}
	want, _ := open(disk.Kill())
	for _, name := range disk.Files(dataDir) {
		masks := []byte{0xff}
		if strings.HasSuffix(name, ".log") { // small changes keep a length or a count plausible
			masks = []byte{0xff, 0x01, 0x02, 0x40}
		}
		for at := range contents(t, disk, name) {
			if testing.Short() && at%7 != 0 {
				continue
			}
			for _, mask := range masks {
				got, damage := open(rewrite(t, disk, name, func(b []byte) []byte { b[at] ^= mask; return b }))
				if err := compareServed(got, want, damage, name); err != nil {
					t.Fatalf("byte %d of %s ^ %#x: %v; reported: %v", at, name, mask, err, damage)
				}
			}
		}
	}
}

func compareServed(got, want map[string]any, damage []commitlog.Damage, harmed string) error {
	if slices.ContainsFunc(damage, func(d commitlog.Damage) bool { return d.File != harmed }) {
		return errors.New("another file is blamed")
	}
	if len(damage) == 0 && strings.HasSuffix(harmed, ".log") {
		return errors.New("no damage is reported")
	}
	if _, ok := got["t"].(commitlog.Damage); ok {
		return nil
	}
	var lost int64
	for what, original := range want {
		switch _, refused := got[what].(commitlog.Damage); {
		case got[what] == original:
		case refused && len(damage) > 0:
			lost++
			if lost > record.Batch(original.(string)).Count() {
				return errors.New("more than one batch is lost")
			}
		case strings.HasSuffix(what, "commit") && strings.Contains(harmed, datadir.OffsetsName) && len(damage) > 0 &&
			got[what].(ledger.Commit).Offset <= original.(ledger.Commit).Offset:
		default:
			return fmt.Errorf("%s is %v, not %v", what, got[what], original)
		}
	}
	return nil
}
