package queuelog

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/limits"
)

const since = 1_800_000_000_000 * time.Millisecond

func everyEntry() []dispatch.Entry {
	at := dispatch.Place{Topic: 1<<63 | 5, Partition: 300, Offset: 1 << 40}
	return []dispatch.Entry{
		{Kind: dispatch.EntrySettings, Place: dispatch.Place{Topic: 7}, Settings: dispatch.Settings{Attempts: 3, FirstBackoff: time.Second, MaxBackoff: limits.MaxDelay, DeadLetter: "dead"}},
		{Kind: dispatch.EntryPosition, Place: at, Committed: 17, Missed: 4},
		{Kind: dispatch.EntrySeek, Place: at, Committed: at.Offset},
		{Kind: dispatch.EntryJob, Place: at, Job: dispatch.Job{State: dispatch.Running, Alone: true, Attempts: 1, Since: since, Due: since}},
		{Kind: dispatch.EntryJob, Place: at, Job: dispatch.Job{
			Record: dispatch.Record{Key: 1<<64 - 1, Size: 1 << 26}, State: dispatch.Waiting, Solo: true, Attempts: 2, Outages: 3, Losses: 4,
			Since: since, Due: since + limits.MaxDelay, Error: strings.Repeat("é", limits.ErrorBytes/2),
		}},
		{Kind: dispatch.EntryFinished, Place: at, Committed: 1},
		{Kind: dispatch.EntryDelete},
	}
}

func encode(entries []dispatch.Entry) (value []byte) {
	for _, e := range entries {
		value = appendEntry(value, &e)
	}
	return value
}

func decode(value []byte) (entries []dispatch.Entry, err error) {
	for e, err := range DecodeEntries(value) {
		if err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	return entries, nil
}

func TestEntriesComeBackAsTheyWent(t *testing.T) {
	for _, e := range everyEntry() {
		value := encode([]dispatch.Entry{e})
		if got, err := decode(value); err != nil || !slices.Equal(got, []dispatch.Entry{e}) {
			t.Errorf("%+v came back as %+v, %v", e, got, err)
		}
		for n := 1; n < len(value); n++ {
			if _, err := decode(value[:n]); err == nil {
				t.Errorf("%+v is accepted when cut to %d bytes", e, n)
			}
		}
	}
}

func TestAWaitIsNeverRoundedDown(t *testing.T) {
	j := dispatch.Job{State: dispatch.Waiting, Since: since + 900*time.Microsecond, Due: since + 1100*time.Microsecond}
	got, err := decode(encode([]dispatch.Entry{{Kind: dispatch.EntryJob, Job: j}}))
	if err != nil || got[0].Job.Due != since+2*time.Millisecond {
		t.Fatalf("got %+v, %v", got, err)
	}
}

func TestManyEntriesMakeSeveralBatches(t *testing.T) {
	want := slices.Repeat(everyEntry()[4:5], 3*batchBytes/limits.ErrorBytes)
	var b Batches
	b.Add("workers", slices.Values(want))
	var got []dispatch.Entry
	for _, batch := range b.Take() {
		err := DecodeBatch(batch, func(_ string, e dispatch.Entry) { got = append(got, e) })
		if err != nil || len(batch) > 2*batchBytes {
			t.Fatalf("a batch of %d bytes: %v", len(batch), err)
		}
	}
	if !slices.Equal(got, want) {
		t.Fatalf("%d entries came back as %d", len(want), len(got))
	}
}

// FuzzEntries also restores a group from whatever is accepted, as a start does.
func FuzzEntries(f *testing.F) {
	f.Add(encode(everyEntry()))
	f.Add(encode(everyEntry()[:5]))
	f.Fuzz(func(t *testing.T, value []byte) {
		entries, err := decode(value)
		if err != nil {
			return
		}
		if again, err := decode(encode(entries)); err != nil || len(again) != len(entries) {
			t.Fatalf("%+v came back as %+v, %v", entries, again, err)
		}
		groups := Groups{}
		for _, e := range entries {
			groups.Apply("g", e)
		}
		g := dispatch.Restore(since, dispatch.Config{MaxPending: 100, FirstLease: 1}, groups["g"])
		if _, err := decode(encode(append(g.Decide(since).Entries, slices.Collect(g.Snapshot())...))); err != nil {
			t.Fatalf("the group that %+v make cannot be stored: %v", entries, err)
		}
	})
}
