package offline

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
)

// Each of the fixture's segments fits in one sector.
func TestUnreadableSectorIsNamedAndRepaired(t *testing.T) {
	clean := newFixture(t)
	withoutCommits := whole()
	withoutCommits.committed = 0
	for path, want := range map[string]reading{
		clean.segment(8):   whole(8, 16),
		clean.segment(16):  whole(16, 24),
		clean.checkpoint(): whole(),
		offsetsLog:         withoutCommits,
		filepath.Join(clean.topic, datadir.SettingsName):                      whole(),
		filepath.Join(dataDir, datadir.FormatName):                            whole(),
		filepath.Join(datadir.JournalPath(dataDir), commitlog.CheckpointName): whole(),
	} {
		t.Run(path, func(t *testing.T) {
			disk := clean.clone().disk
			check(disk.SetUnreadable(path, 0, 1))
			damage := must(Verify(disk, dataDir)).Damage()
			for _, f := range damage {
				if f.File != path {
					t.Errorf("another file is blamed: %v", f)
				}
			}
			if len(damage) == 0 {
				t.Fatal("no damage was found")
			}
			must(Repair(disk, dataDir, nil))
			wantHealthy(t, disk.PowerCut(0), want)
		})
	}
}

func TestDumpListsWhatIsAroundAnUnreadableSector(t *testing.T) {
	f := newFixture(t)
	b := openBroker(f.disk, new(clock))
	for range 20 {
		produceNext(b, must(b.Topic("orders")).Partitions()[0])
	}
	check(b.Close())
	for _, path := range []string{f.segment(16), f.checkpoint()} {
		check(f.disk.SetUnreadable(path, 512, 1))
		var kinds []string
		check(Dump(f.disk, path, false, func(item Item) error {
			kinds = append(kinds, item.Kind)
			return nil
		}))
		if got := strings.Join(kinds, " "); !strings.Contains(got, "batch bad batch") && got != "checkpoint bad" {
			t.Errorf("%s holds: %s", path, got)
		}
	}
}

func TestLostPartitionWithNoCommitIsDamageUntilRepaired(t *testing.T) {
	f := newFixture(t)
	lost := datadir.PartitionPath(f.topic, 1)
	f.remove(lost)
	for start := range 3 {
		if err := must(Verify(f.disk, dataDir)).Err(); err == nil || !strings.Contains(err.Error(), "an unknown number of records") {
			t.Fatalf("before start %d, verify says %v", start, err)
		}
		b := openBroker(f.disk, new(clock))
		problems := strings.Join(b.Problems(), "\n")
		check(b.Close())
		if !strings.Contains(problems, lost+": ") || strings.Contains(problems, "no record is known to be lost") {
			t.Fatalf("at start %d, health says %q", start, problems)
		}
	}
	must(Repair(f.disk, dataDir, nil))
	wantHealthy(t, f.disk.PowerCut(0), whole())
}
