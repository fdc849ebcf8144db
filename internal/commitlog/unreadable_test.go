package commitlog

import (
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/weirmq/weir/internal/vfs/simfs"
)

const sector = 512

// lostOffsets reads the whole log, and lists the offsets that are refused as unreadable.
func (r *rig) lostOffsets() (lost []int64) {
	r.t.Helper()
	for offset, end := r.Range(); offset < end; {
		next, err := r.read(offset, 1<<20)
		if d, ok := errors.AsType[Damage](err); ok && strings.Contains(d.What, "the disk cannot read") {
			lost, next, err = append(lost, offset), offset+1, nil
		}
		check(r.t, err)
		offset = next
	}
	return lost
}

// onSector lists the offsets of the batches, of five records each, that touch the sector at pos.
func onSector(batches, pos int64) (offsets []int64) {
	for offset := range 5 * batches {
		if n := offset / 5; position(n, 5) < pos+sector && position(n+1, 5) > pos {
			offsets = append(offsets, offset)
		}
	}
	return offsets
}

func TestUnreadableSectorCostsOnlyTheBatchesOnIt(t *testing.T) {
	const batches = 8
	for name, harm := range map[string]func(r *rig, spoil func(*simfs.FS) *simfs.FS) *rig{
		"in use": func(r *rig, spoil func(*simfs.FS) *simfs.FS) *rig {
			spoil(r.disk)
			return r
		},
		"sealed": func(r *rig, spoil func(*simfs.FS) *simfs.FS) *rig {
			check(t, r.Roll())
			return r.reopen(spoil(r.stop()))
		},
		"newest": func(r *rig, spoil func(*simfs.FS) *simfs.FS) *rig { return r.reopen(spoil(r.stop())) },
	} {
		for pos := int64(0); pos < position(batches, 5); pos += sector {
			r := newRig(t)
			r.fill(batches, 5)
			r = harm(r, func(disk *simfs.FS) *simfs.FS {
				check(t, disk.SetUnreadable(SegmentPath(dir, 0), pos, 1))
				return disk
			})
			if name != "in use" {
				r.fill(1, 5) // which must not land on the bad sector
			}
			if lost, want := r.lostOffsets(), onSector(batches, pos); !slices.Equal(lost, want) {
				t.Fatalf("%s, sector at %d: lost %v, want %v", name, pos, lost, want)
			}
		}
	}
}

func TestUnreadableSectorPastTheCheckpointIsNoTornTail(t *testing.T) {
	const batches = 8
	r := newRig(t)
	r.fill(batches, 5)
	for pos := int64(0); pos < position(batches, 5); pos += sector {
		disk := r.disk.PowerCut(0)
		check(t, disk.SetUnreadable(SegmentPath(dir, 0), pos, 1))
		for start := range 2 {
			after := r.reopen(disk)
			want, wantEnd := onSector(batches, pos), int64(5*batches)
			endIsLost := want[len(want)-1] == wantEnd-1
			if endIsLost {
				want, wantEnd = nil, want[0]
			}
			_, end := after.Range()
			lost := after.lostOffsets()
			unsized := slices.ContainsFunc(after.Damage(), func(d Damage) bool { return d.Unsized })
			if end != wantEnd || !slices.Equal(lost, want) || unsized != endIsLost {
				t.Fatalf("sector at %d, start %d: ends at %d, lost %v, damage %v", pos, start, end, lost, after.Damage())
			}
			disk = after.stop()
		}
	}
}

func TestUnreadableSectorAmongTheZerosAheadIsNoDamage(t *testing.T) {
	r := newRig(t)
	r.fill(40, 5)
	disk := r.disk.PowerCut(0)
	size, err := disk.Size(SegmentPath(dir, 0))
	if err != nil || size < position(40, 5)+2*sector {
		t.Fatalf("too few zeros ahead: %d bytes, %v", size, err)
	}
	check(t, disk.SetUnreadable(SegmentPath(dir, 0), size-1, 1))
	r = r.reopen(disk)
	r.fill(40, 5)
	r.holds(0, 400)
}

func TestUnreadableCheckpointIsNamedAndMoved(t *testing.T) {
	for _, length := range []int64{1, 2 * sector} {
		r := newRig(t)
		r.fill(2, 5)
		disk, path := r.stop(), dir+"/"+CheckpointName
		check(t, disk.SetUnreadable(path, 0, length))
		r = r.reopen(disk)
		if damage := r.Damage(); len(damage) != 1 || damage[0].File != path {
			t.Fatalf("got %v", damage)
		}
		r.reopen(r.stop()).holds(0, 10)
	}
}

func TestReadThatFailsAheadStillGivesTheBatchesBeforeIt(t *testing.T) {
	r := newRig(t)
	r.fill(30, 50)
	reads := 0
	r.disk.Intercept(func(op simfs.Op) error {
		if op.Kind == simfs.Read {
			reads++
			if reads == 2 {
				return syscall.ENOMEM
			}
		}
		return nil
	})
	if next, err := r.read(0, 1<<20); err != nil || next == 0 || next == 1500 {
		t.Fatalf("read up to %d, %v", next, err)
	}
	r.holds(0, 1500)
}
