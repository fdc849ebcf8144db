package released

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/backup"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/schedule"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

// testdata/v2/data is a directory as a kill left it, and testdata/v2/backup was taken
// at the same moment. The broker began with its clock unset, wrote the topic "dated" and
// scheduled one delay. Its clock was then set to the time written, and it wrote the rest.

const (
	hour = 3_600_000 // in milliseconds
	day  = 24 * hour
)

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\ngot  %+v\nwant %+v", what, got, want)
	}
}

func topicOf(t *testing.T, b *broker.Broker, name string) *broker.Topic {
	t.Helper()
	topic, err := b.Topic(name)
	check(t, err)
	return topic
}

func keyed(key, value string) record.Record {
	return record.Record{Key: []byte(key), Value: []byte(value)}
}

func keyless(value string) record.Record { return record.Record{Value: []byte(value)} }

func holdsVersion2(t *testing.T, b *broker.Broker) {
	b.Retain()
	holdsVersion2Settings(t, b)
	holdsVersion2Records(t, b)
	holdsVersion2Dates(t, b)
	holdsVersion2Groups(t, b)
	holdsVersion2Scheduled(t, b)
	if damage := b.Damage(); len(damage) > 0 {
		t.Errorf("damage: %v", damage)
	}
}

func holdsVersion2Settings(t *testing.T, b *broker.Broker) {
	for name, want := range map[string]settings.Topic{
		"dated":    {Partitions: 1, RetentionMs: day},
		"dead":     {Partitions: 1},
		"jobs":     {Partitions: 1, DropFinished: 1},
		"later":    {Partitions: 2},
		"orders":   {Partitions: 3},
		"purged":   {Partitions: 1},
		"readings": {Partitions: 1, Compression: 1},
	} {
		want.SyncIntervalMs = 10
		want.SegmentBytes = 4096
		equal(t, "the settings of "+name, topicOf(t, b, name).Settings(), want)
	}
}

func holdsVersion2Records(t *testing.T, b *broker.Broker) {
	journalled := keyless("only in the journal")
	firstOrders := numbered(0, 3)
	firstOrders[3] = journalled
	for name, partitions := range map[string][]map[int64]record.Record{
		"dead":     {{}},
		"later":    {{0: keyless("appended")}, {}},
		"orders":   {firstOrders, numbered(0, 3), {0: journalled}},
		"purged":   {numbered(6, 10)},
		"readings": {numbered(0, 70)}, // the first 60 are compressed
		"jobs": {{ // offset 0 was finished, and has been dropped
			1: keyed("a", "running"),
			2: keyed("b", "waiting"),
			3: keyed("c", "failed"),
			4: keyless("done out of order"),
			5: keyless("given back"),
			6: keyed("b", "held by its key"),
			7: keyless("untouched"),
		}},
	} {
		for i, p := range topicOf(t, b, name).Partitions() {
			equal(t, fmt.Sprint("the records of ", name, "/", i), contents(t, p), partitions[i])
		}
	}
}

// The records of "dated" are stamped 1970, so only the file of dates saves them from retention.
func holdsVersion2Dates(t *testing.T, b *broker.Broker) {
	dated := topicOf(t, b, "dated")
	equal(t, "the dates", b.Dates().Of(commitlog.LogID{Topic: dated.ID}), []commitlog.Dated{{From: 0, To: 3, Date: written + 1}})
	start, end := dated.Partitions()[0].Range()
	equal(t, "the range of dated", []int64{start, end}, []int64{0, 3})
}

func holdsVersion2Groups(t *testing.T, b *broker.Broker) {
	equal(t, "the groups", b.Groups(), []string{"archivers", "billing", "workers"}) // a fourth was deleted
	for name, want := range map[string]struct {
		progress []string
		settings []dispatch.Settings // of a shared group
	}{
		"archivers": {
			[]string{
				"purged/0: committed 6, lag 4, missed 0", // moved up from 0 by the purge
				"readings/0: committed 65, lag 5, missed 0",
			},
			[]dispatch.Settings{
				{FirstBackoff: time.Second, MaxBackoff: 10 * time.Minute},
				{FirstBackoff: time.Second, MaxBackoff: 10 * time.Minute, DeadLetter: "dead"},
			},
		},
		"billing": {progress: []string{
			"orders/0: committed 1, lag 3, missed 0",
			"orders/1: committed -1, lag 1, missed 0", // from an arrival at 2
			"orders/2: committed 0, lag 1, missed 0",  // from the topic's growth
			"purged/0: committed 6, lag 4, missed 0",  // moved up from 2 by the purge
		}},
		"workers": {
			[]string{"jobs/0: committed 1, lag 6, missed 0"},
			[]dispatch.Settings{{Attempts: 3, FirstBackoff: time.Hour, MaxBackoff: 2 * time.Hour}},
		},
	} {
		group, err := b.Group(name)
		check(t, err)
		var progress []string
		for _, p := range group.Partitions {
			progress = append(progress, fmt.Sprintf("%s/%d: committed %d, lag %d, missed %d", p.Partition.Topic.Name, p.Partition.Index, p.Committed, p.Lag, p.Missed))
		}
		var queues []dispatch.Settings
		for _, q := range group.Queues {
			queues = append(queues, q.Settings)
		}
		equal(t, "the progress of "+name, progress, want.progress)
		equal(t, "the settings of "+name, queues, want.settings)
	}
}

// Of the four records that were scheduled, one has been cancelled and one appended.
func holdsVersion2Scheduled(t *testing.T, b *broker.Broker) {
	waiting, err := b.Scheduled(topicOf(t, b, "later"), broker.ScheduledPosition{}, 10, 1<<20)
	check(t, err)
	withHeader := keyless("dated")
	withHeader.Headers = []record.Header{{Name: []byte("h"), Value: []byte("1")}}
	equal(t, "the scheduled records", waiting, []broker.ScheduledRecord{
		{Position: schedule.Position{ID: 1, Due: written + hour + 1}, Partition: schedule.AnyPartition, Record: keyed("k", "delayed")},
		{Position: schedule.Position{ID: 5, Due: written + day}, Partition: 1, Record: withHeader},
	})
}

// The jobs of the group "workers" that a kill and a restore both leave as they were.
var (
	waitingJob = broker.PendingRecord{Topic: "jobs", Offset: 2, Key: []byte("b"), State: dispatch.Waiting, Attempts: 1, Since: written, Due: written + 3*hour, Error: "try later"}
	failedJob  = broker.PendingRecord{Topic: "jobs", Offset: 3, Key: []byte("c"), State: dispatch.Failed, Attempts: 1, Since: written, Error: "never"}
)

func pendingJobs(t *testing.T, b *broker.Broker) (jobs []broker.PendingRecord) {
	check(t, b.Pending("workers", func(string) bool { return true }, func(job broker.PendingRecord) error {
		jobs = append(jobs, job)
		return nil
	}))
	return jobs
}

// leaseReadyJobs leases every job that is ready, and returns the attempt of each by its offset.
func leaseReadyJobs(t *testing.T, b *broker.Broker) map[int64]uint32 {
	attempts := map[int64]uint32{}
	request := broker.LeaseRequest{Group: "workers", Topic: "jobs", Limit: 1, Duration: time.Hour, Reserve: func(int) error { return nil }}
	for {
		request.Wait = time.Minute
		if len(attempts) >= 3 { // no more are expected
			request.Wait = 0
		}
		leases, err := b.Lease(t.Context(), request)
		check(t, err)
		if len(leases) == 0 {
			return attempts
		}
		attempts[leases[0].Offset] = leases[0].Count
	}
}

func TestVersion2DataOpensWhole(t *testing.T) {
	b := open(t, copyOf(t, "testdata/v2/data"))
	holdsVersion2(t, b)

	now := aMinuteLater{}.Wall()
	wasRunning := broker.PendingRecord{Topic: "jobs", Offset: 1, Key: []byte("a"), State: dispatch.Waiting, Attempts: 1, Since: now, Due: now}
	jobs := pendingJobs(t, b)
	if len(jobs) > 0 {
		wasRunning.Error = jobs[0].Error // which is today's wording, and not the fixture's
	}
	equal(t, "the pending jobs", jobs, []broker.PendingRecord{wasRunning, waitingJob, failedJob})
	equal(t, "the attempts of the ready jobs", leaseReadyJobs(t, b), map[int64]uint32{1: 2, 5: 1, 7: 1})
}

func TestVersion2BackupRestoresWhole(t *testing.T) {
	archive, err := os.ReadFile("testdata/v2/backup")
	check(t, err)
	dir := filepath.Join(t.TempDir(), "data")
	_, err = backup.Restore(t.Context(), vfs.OS, dir, bytes.NewReader(archive))
	check(t, err)
	b := open(t, dir)
	holdsVersion2(t, b)

	// The attempt that was running during the backup does not count.
	equal(t, "the pending jobs", pendingJobs(t, b), []broker.PendingRecord{waitingJob, failedJob})
	equal(t, "the attempts of the ready jobs", leaseReadyJobs(t, b), map[int64]uint32{1: 1, 5: 1, 7: 1})
}

// testdata/v2/damaged has the files that only trouble leaves. The topic "kept" had bad
// settings for one start, so the journal kept its batch. The topic "lost" lost all the
// files of its partition, and only the file `damage` still says so.
func TestVersion2KeptBatchesAndNotedDamageAreRead(t *testing.T) {
	b, err := broker.Open(broker.Config{Dir: copyOf(t, "testdata/v2/damaged"), Clock: aMinuteLater{}, Logger: quiet})
	check(t, err)
	defer func() { check(t, b.Close()) }()

	kept := topicOf(t, b, "kept").Partitions()
	equal(t, "kept/0", contents(t, kept[0]), map[int64]record.Record{0: keyless("in its segment")})
	equal(t, "kept/1", contents(t, kept[1]), map[int64]record.Record{0: keyless("only in the kept file")})
	damage := b.Damage()
	if len(damage) != 1 || !damage[0].Unsized || !strings.Contains(damage[0].File, "-lost.topic") {
		t.Errorf("damage: %+v", damage)
	}
}

// The tests above prove a replay only if no segment has these records.
func TestVersion2HasRecordsThatOnlyTheJournalHolds(t *testing.T) {
	for fixture, want := range map[string]struct{ value, file string }{
		"data":    {"only in the journal", "00000000000000000000.journal"},
		"damaged": {"only in the kept file", "00000000000000000000.kept"},
	} {
		equal(t, "the files that hold "+want.value, holders(t, filepath.Join("testdata/v2", fixture), want.value), []string{want.file})
	}
}

// holders names the files under dir that contain text.
func holders(t *testing.T, dir, text string) (names []string) {
	for path, data := range snapshot(t, dir) {
		if strings.Contains(data, text) {
			names = append(names, filepath.Base(path))
		}
	}
	return names
}
