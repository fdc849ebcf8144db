package commitlog

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

const mendRecords = 120 // in batches of four, which make four segments

// openReplica opens a node's log, in a topic with compression.
func openReplica(t *testing.T, disk *simfs.FS) *rig {
	t.Helper()
	s, err := settings.Default().With(set(settings.SegmentBytes, 4<<10), set(settings.Compression, settings.Zstd))
	check(t, err)
	return openReplicaRig(t, disk, &fakeClock{}, s)
}

// replicaDisk is the disk of a node that has stopped with all the records.
func replicaDisk(t *testing.T, compressed bool) *simfs.FS {
	t.Helper()
	r := openReplica(t, newRig(t).stop())
	for offset := int64(0); offset < mendRecords; offset += 4 {
		b := batch(0, 0, offset, 4)
		b.Stamp(offset, today+offset)
		r.ApplyCommitted(b, 0)
	}
	var c Compressor
	for more := compressed; more; {
		var err error
		more, err = r.CompressNext(&c, func(int64) error { return nil })
		check(t, err)
	}
	return r.stop()
}

func segmentFiles(disk *simfs.FS) []string {
	return slices.DeleteFunc(disk.Files(dir), func(path string) bool { return !strings.HasSuffix(path, SegmentSuffix) && !IsCompressed(path) })
}

func (r *rig) fetch(offset int64) (Extract, error) { return r.Extract(offset, 1<<10, nil) }

// scrub returns how many records can be read.
func (r *rig) scrub() int64 {
	r.t.Helper()
	intact, err := r.Scrub(func() error { return nil })
	check(r.t, err)
	return intact
}

// A harm is done to the segments of a log that is closed.
type harm struct {
	compressed bool
	do         func(t *testing.T, disk *simfs.FS, segments []string)
}

func badByte(segment int, pos int64) func(*testing.T, *simfs.FS, []string) {
	return func(t *testing.T, disk *simfs.FS, segments []string) {
		overwrite(t, disk, segments[segment], pos, []byte{0xa5})
	}
}

func missing(which ...int) func(*testing.T, *simfs.FS, []string) {
	return func(t *testing.T, disk *simfs.FS, segments []string) {
		for _, i := range which {
			check(t, disk.RemoveAll(segments[i]))
		}
		check(t, disk.SyncDir(dir))
	}
}

var harms = map[string]harm{
	"bad byte":                    {do: badByte(1, position(2, 4)+60)},
	"bad byte in the newest":      {do: badByte(3, position(1, 4)+60)},
	"bad header":                  {do: badByte(1, 10)},
	"bad header of the newest":    {do: badByte(3, 10)},
	"oldest missing":              {do: missing(0)},
	"middle missing":              {do: missing(1)},
	"two missing":                 {do: missing(1, 2)},
	"newest missing":              {do: missing(3)},
	"bad byte in a compressed":    {compressed: true, do: badByte(1, 100)},
	"bad header of a compressed":  {compressed: true, do: badByte(1, 10)},
	"compressed middle missing":   {compressed: true, do: missing(1)},
	"newest missing after a zlog": {compressed: true, do: missing(3)},
	"oldest and checkpoint missing": {do: func(t *testing.T, disk *simfs.FS, segments []string) {
		check(t, disk.RemoveAll(dir+"/"+CheckpointName))
		missing(0)(t, disk, segments)
	}},
}

// eachHarm runs a test with a log that has found its damage, and an intact peer.
func eachHarm(t *testing.T, test func(t *testing.T, r, peer *rig)) {
	for name, h := range harms {
		t.Run(name, func(t *testing.T) {
			disk := replicaDisk(t, h.compressed)
			peer := openReplica(t, disk.Kill())
			h.do(t, disk, segmentFiles(disk))
			r := openReplica(t, disk)
			r.scrub()
			if len(r.Damage()) == 0 {
				t.Fatal("the damage was not found")
			}
			test(t, r, peer)
		})
	}
}

func TestMendRestoresEveryRecord(t *testing.T) {
	eachHarm(t, func(t *testing.T, r, peer *rig) {
		replaced, err := r.Mend(peer.fetch)
		if err != nil || replaced == 0 {
			t.Fatalf("%d segments were replaced: %v", replaced, err)
		}
		r.holds(0, mendRecords)
		openReplica(t, r.disk.PowerCut(0)).holds(0, mendRecords)
	})
}

func TestMendLosesNothingWhenThePeerFails(t *testing.T) {
	eachHarm(t, func(t *testing.T, r, peer *rig) {
		intact, errDown := r.scrub(), errors.New("the peer is down")
		for answers := 0; len(r.Damage()) > 0; answers++ {
			left := answers
			_, err := r.Mend(func(offset int64) (Extract, error) {
				left--
				if left < 0 {
					return Extract{}, errDown
				}
				return peer.fetch(offset)
			})
			if err != nil && !errors.Is(err, errDown) || (err == nil) != (len(r.Damage()) == 0) || r.scrub() < intact {
				t.Fatalf("after %d answers: %v, with the damage %v", answers, err, r.Damage())
			}
		}
		r.holds(0, mendRecords)
	})
}

func TestMendRefusesBatchesFromAnotherOffset(t *testing.T) {
	disk := replicaDisk(t, false)
	peer := openReplica(t, disk.Kill())
	missing(1)(t, disk, segmentFiles(disk))
	r := openReplica(t, disk)
	intact := r.scrub()
	_, err := r.Mend(func(offset int64) (Extract, error) { return peer.fetch(offset + 4) })
	if err == nil || len(r.Damage()) == 0 || r.scrub() != intact {
		t.Fatalf("%v, with the damage %v", err, r.Damage())
	}
}

// The mended segment begins at the start, so it no longer follows an older segment that has yet to be removed.
func TestMendLeavesOutWhatIsBeforeTheStart(t *testing.T) {
	disk := replicaDisk(t, false)
	peer := openReplica(t, disk.Kill())
	badByte(1, position(5, 4)+60)(t, disk, segmentFiles(disk))
	r := openReplica(t, disk)
	last := batch(0, 0, mendRecords, 4)
	last.Stamp(mendRecords, today+mendRecords)
	r.ApplyCommitted(last, 46)
	r.scrub()
	replaced, err := r.Mend(peer.fetch)
	if err != nil || replaced != 1 {
		t.Fatalf("%d segments were replaced: %v", replaced, err)
	}
	r.holds(46, mendRecords+4)
}

func TestMendSurvivesACrashAtEachStep(t *testing.T) {
	eachHarm(t, func(t *testing.T, r, peer *rig) {
		intact := r.scrub()
		var states []*simfs.FS
		r.disk.Observe(func(_ simfs.Op, after *simfs.FS) {
			states = append(states, after.PowerCut(0), after.PowerCut(uint64(len(states)+1)), after)
		})
		_, err := r.Mend(peer.fetch)
		check(t, err)
		r.disk.Observe(nil)
		if len(states) == 0 {
			t.Fatal("the mending wrote nothing")
		}
		for i, disk := range states {
			again := openReplica(t, disk)
			if left := again.scrub(); left < intact {
				t.Fatalf("state %d has %d intact records, and there were %d", i, left, intact)
			}
			_, err := again.Mend(peer.fetch)
			check(t, err)
			again.holds(0, mendRecords)
		}
	})
}
