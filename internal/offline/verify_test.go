package offline

import (
	"errors"
	"maps"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func TestVerifyCountsAndChangesNothing(t *testing.T) {
	f := newFixture(t)
	f.remove(filepath.Join(dataDir, datadir.LockName))
	f.disk.Observe(func(op simfs.Op, _ *simfs.FS) { t.Errorf("Verify made a change: %v", op) })
	r := must(Verify(f.disk, dataDir))
	if r.Topics != 1 || r.Partitions != 2 || r.Records != fixtureEnd+2 || len(r.Findings) > 0 {
		t.Errorf("got %+v", r)
	}
}

func TestTornTailIsNotDamage(t *testing.T) {
	f := newFixture(t)
	f.edit(f.segment(16), func(data []byte) []byte { return append(data, "half a batch\x00\x00\x00"...) })
	before := files(f.disk)
	r := must(Repair(f.disk, dataDir, nil))
	if r.Err() != nil || len(r.Findings) != 1 || !strings.Contains(r.Findings[0].What, "torn tail") || !maps.Equal(files(f.disk), before) {
		t.Errorf("got %+v, or something changed", r)
	}
	wantHealthy(t, f.disk, whole())
}

// No crash leaves damage: not while topics are made, grown and deleted, nor while
// segments roll and expire.
func TestCrashesLeaveNoDamage(t *testing.T) {
	disk := simfs.New()
	b := openBroker(disk, new(clock))
	var moments []*simfs.FS
	disk.Observe(func(_ simfs.Op, after *simfs.FS) { moments = append(moments, after) })
	p := must(b.CreateTopic("orders")).Partitions()[0]
	for range 4 {
		offset := produceNext(b, p)
		check(b.Seek(t.Context(), "billing", []broker.Move{{Partition: p, From: -1, To: offset + 2}}))
		check(p.Roll())
	}
	check(p.TrimTo(7))
	must(b.AlterTopic("orders", settings.Value{Name: settings.Partitions, Value: 2}))
	check(errors.Join(b.DeleteTopic("orders"), b.Close()))
	for i, moment := range moments {
		for seed := range uint64(8) {
			if err := must(Verify(moment.PowerCut(seed), dataDir)).Err(); err != nil {
				t.Fatalf("after change %d, seed %d: %v", i, seed, err)
			}
		}
	}
}

func TestExpiredOffsetsAreNoLoss(t *testing.T) {
	f := newFixture(t)
	b := openBroker(f.disk, new(clock))
	check(errors.Join(must(b.Topic("orders")).Partitions()[0].TrimTo(11), b.Close()))
	f.harmBatch(10)
	f.harmBatch(8)
	r := must(Repair(f.disk, dataDir, nil))
	if d := r.Damage(); len(d) != 2 || d[0].To != 0 || d[1].From != 11 || d[1].To != 12 || r.Records != 14 {
		t.Errorf("got %+v", r)
	}
	wantHealthy(t, f.disk, whole(11, 12))
}

func TestLostTopicsDirectory(t *testing.T) {
	f := newFixture(t)
	f.remove(filepath.Dir(f.topic))
	if d := must(Repair(f.disk, dataDir, nil)).Damage(); len(d) != 1 || d[0].File != filepath.Dir(f.topic) {
		t.Errorf("repaired %v", d)
	}
	if err := must(Verify(f.disk, dataDir)).Err(); err != nil {
		t.Error(err)
	}
}

func TestUnreadableFileHidesNoOtherDamage(t *testing.T) {
	f := newFixture(t)
	f.harmBatch(2)
	f.disk.Intercept(func(op simfs.Op) error {
		if op.Path == offsetsLog {
			return syscall.EIO
		}
		return nil
	})
	r, err := Verify(f.disk, dataDir)
	if !errors.Is(err, syscall.EIO) || len(r.Damage()) != 1 {
		t.Errorf("got %+v and %v", r, err)
	}
}

func TestRefusals(t *testing.T) {
	clean := newFixture(t)
	for want, prepare := range map[string]func(f *fixture) (dir string){
		"stop its broker first": func(f *fixture) string {
			b := openBroker(f.disk, new(clock))
			t.Cleanup(func() { check(b.Close()) })
			return dataDir
		},
		"cannot read the data directory": func(*fixture) string { return "/nowhere" },
		"not a Weir data directory": func(f *fixture) string {
			check(vfs.MkdirAll(f.disk, "/home/topics/cooking"))
			return "/home"
		},
		"restore that did not finish": func(f *fixture) string {
			check(vfs.WriteFile(f.disk, filepath.Join(dataDir, datadir.RestoringName), nil))
			return dataDir
		},
		"move one of them away": func(f *fixture) string {
			check(f.disk.Mkdir(filepath.Join(filepath.Dir(f.topic), datadir.TopicDirName(1, "orders")+datadir.TopicSuffix)))
			return dataDir
		},
	} {
		f := clean.clone()
		dir := prepare(f)
		before := len(f.disk.Files("/"))
		_, verifyErr := Verify(f.disk, dir)
		_, repairErr := Repair(f.disk, dir, nil)
		for _, err := range []error{verifyErr, repairErr} {
			if err == nil || !strings.Contains(err.Error(), want) || len(f.disk.Files("/")) != before {
				t.Errorf("got %v, want %q and no new file", err, want)
			}
		}
	}
}
