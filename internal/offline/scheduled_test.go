package offline

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func scheduleOne(b *broker.Broker, value string) (id int64) {
	batch := record.Begin(nil).Append(&record.Record{Value: []byte(value)})
	batch.Seal(0, 0, 1)
	done := make(chan error, 1)
	b.Schedule(must(b.Topic("jobs")), broker.When{At: time.UnixMilli(newYear).Add(time.Hour)}, batch, nil, func(first int64, err error) {
		id = first
		done <- err
	})
	check(<-done)
	return id
}

// scheduledFixture has scheduled four records, and cancelled the first.
func scheduledFixture() (f *fixture, segment string) {
	f = &fixture{disk: simfs.New()}
	b := openBroker(f.disk, new(clock))
	jobs := must(b.CreateTopic("jobs"))
	for _, value := range []string{"one", "two", "three", "four"} {
		scheduleOne(b, value)
	}
	must(b.CancelScheduled(jobs, 1))
	check(b.Close())
	return f, commitlog.SegmentPath(filepath.Join(dataDir, datadir.ScheduledName), 0)
}

func TestRepairOfScheduledRecordsCostsOnlyTheDamagedOne(t *testing.T) {
	f, segment := scheduledFixture()
	check(must(Verify(f.disk, dataDir)).Err())
	f.flip(segment, int64(strings.Index(string(must(vfs.ReadFile(f.disk, segment))), "three")), 1)
	damage := must(Verify(f.disk, dataDir)).Damage()
	if len(damage) != 1 || damage[0].File != segment || !strings.Contains(damage[0].Remedy, "scheduled") {
		t.Fatalf("verify found %+v", damage)
	}
	must(Repair(f.disk, dataDir, nil))
	check(must(Verify(f.disk, dataDir)).Err())

	b := openBroker(f.disk, new(clock))
	defer func() { check(b.Close()) }()
	scheduleOne(b, "five")
	var got []string
	for _, r := range must(b.Scheduled(must(b.Topic("jobs")), broker.ScheduledPosition{}, 10, 1000)) {
		got = append(got, fmt.Sprintf("%d %s", r.ID, r.Value))
	}
	if want := []string{"2 two", "4 four", "6 five"}; !slices.Equal(got, want) || len(b.Problems()) > 0 {
		t.Fatalf("got %q with problems %q, want %q", got, b.Problems(), want)
	}
}

func TestAMissingScheduledLogIsDamage(t *testing.T) {
	f, segment := scheduledFixture()
	f.remove(filepath.Dir(segment))
	if damage := must(Verify(f.disk, dataDir)).Damage(); len(damage) != 1 || damage[0].File != filepath.Dir(segment) {
		t.Fatalf("verify found %+v", damage)
	}
	must(Repair(f.disk, dataDir, nil))
	check(must(Verify(f.disk, dataDir)).Err())
}

func TestDumpShowsScheduledEntries(t *testing.T) {
	f, segment := scheduledFixture()
	var got []string
	check(Dump(f.disk, segment, true, func(item Item) error {
		for _, field := range item.Fields {
			if field.Name == "id" {
				got = append(got, fmt.Sprint(item.Kind, " ", field.Value))
			}
			if field.Name == "value" {
				got = append(got, fmt.Sprintf("%s", field.Value))
			}
		}
		return nil
	}))
	const want = "scheduled 1,one,scheduled 2,two,scheduled 3,three,scheduled 4,four,cancelled 1"
	if strings.Join(got, ",") != want {
		t.Fatalf("got %q", got)
	}
}
