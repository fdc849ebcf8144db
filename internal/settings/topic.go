// Package settings holds the choices that users make and both ends of the wire
// must agree on: a topic's settings, names, and positions in a partition.
package settings

import (
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
)

// Values of Topic.Durability.
const (
	Sync     = iota // fsync at once, then acknowledge
	Interval        // fsync on a timer, then acknowledge
	Fast            // acknowledge after the write, and fsync on a timer
)

// Values of Topic.WhenFull.
const (
	DropOldest = iota
	Reject
)

// Values of Topic.Compression.
const (
	NoCompression = iota
	Zstd          // sealed segments are compressed in the background
)

// These spell those values for people.
var (
	DurabilityNames  = []string{Sync: "sync", Interval: "interval", Fast: "fast"}
	WhenFullNames    = []string{DropOldest: "drop-oldest", Reject: "reject"}
	CompressionNames = []string{NoCompression: "none", Zstd: "zstd"}
)

// Topic is a topic's settings. Each is a named integer, on the wire and on
// disk, so that a new one needs no new message. It does need a new storage
// format, since an older release takes an unknown name for damage.
type Topic struct {
	Partitions     int64
	Durability     int64
	SyncIntervalMs int64
	SegmentBytes   int64
	RetentionMs    int64 // 0: for ever
	RetentionBytes int64 // of the whole topic; 0: no cap
	Capacity       int64 // records per partition; 0: no cap
	WhenFull       int64
	DropFinished   int64 // 1: remove what every group has finished
	Compression    int64
}

// The settings' names.
const (
	Partitions     = "partitions"
	Durability     = "durability"
	SyncIntervalMs = "sync_interval_ms"
	SegmentBytes   = "segment_bytes"
	RetentionMs    = "retention_ms"
	RetentionBytes = "retention_bytes"
	Capacity       = "capacity"
	WhenFull       = "when_full"
	DropFinished   = "drop_finished"
	Compression    = "compression"
)

// Value is one setting.
type Value struct {
	Name  string
	Value int64
}

// Switch is the value of a setting that is on or off.
func Switch(on bool) int64 {
	if on {
		return 1
	}
	return 0
}

// Default is what a topic gets when neither its maker nor the broker's flags say otherwise.
func Default() Topic { return Topic{Partitions: 1, SyncIntervalMs: 10, SegmentBytes: 64 << 20} }

type field struct {
	name     string
	value    *int64
	min, max int64
	rule     string
}

func (t *Topic) fields() []field {
	const century = 100 * 366 * 24 * 3600 * 1000
	return []field{
		{Partitions, &t.Partitions, 1, limits.ListLength, "partitions must be from 1 to 65536"},
		{Durability, &t.Durability, Sync, Fast, "durability must be sync, interval or fast"},
		{SyncIntervalMs, &t.SyncIntervalMs, 1, 60_000, "sync-interval must be from 1ms to 1m"},
		{SegmentBytes, &t.SegmentBytes, 4 << 10, 1 << 30, "segment-bytes must be from 4 KiB to 1 GiB"},
		{RetentionMs, &t.RetentionMs, 0, century, "retention must be from 0 (for ever) to 100 years"},
		{RetentionBytes, &t.RetentionBytes, 0, 1 << 60, "retention-bytes must be from 0 (no cap) to 1 EiB"},
		{Capacity, &t.Capacity, 0, 1 << 60, "capacity must be from 0 (no cap) to 2^60"},
		{WhenFull, &t.WhenFull, DropOldest, Reject, "when-full must be drop-oldest or reject"},
		{DropFinished, &t.DropFinished, 0, 1, "drop-finished must be on or off"},
		{Compression, &t.Compression, NoCompression, Zstd, "compression must be none or zstd"},
	}
}

// Values lists the settings. It leaves out DropFinished and Compression while they are
// off, so that a topic that uses neither is described just as in the first release.
func (t Topic) Values() []Value {
	var values []Value
	for _, f := range t.fields() {
		optional := f.name == DropFinished || f.name == Compression
		if !optional || *f.value != 0 {
			values = append(values, Value{f.name, *f.value})
		}
	}
	return values
}

// ChangesFrom lists the settings in which t differs from old.
func (t Topic) ChangesFrom(old Topic) []Value {
	var changes []Value
	before := old.fields()
	for i, f := range t.fields() {
		if *f.value != *before[i].value {
			changes = append(changes, Value{f.name, *f.value})
		}
	}
	return changes
}

// With returns t with the changes made, or an error that names the rule they break.
func (t Topic) With(changes ...Value) (Topic, error) {
next:
	for _, change := range changes {
		for _, f := range t.fields() {
			if f.name != change.Name {
				continue
			}
			if change.Value < f.min || change.Value > f.max {
				return t, errcode.New(errcode.Invalid, "%s", f.rule)
			}
			*f.value = change.Value
			continue next
		}
		return t, errcode.New(errcode.Unsupported, "there is no topic setting called %.60q", change.Name)
	}
	return t, nil
}

// SyncInterval is SyncIntervalMs as a duration.
func (t Topic) SyncInterval() time.Duration {
	return time.Duration(t.SyncIntervalMs) * time.Millisecond
}

// Retention is RetentionMs as a duration.
func (t Topic) Retention() time.Duration { return time.Duration(t.RetentionMs) * time.Millisecond }

// Rejects reports whether producers wait for the slowest group when the topic is full.
func (t Topic) Rejects() bool { return t.Capacity > 0 && t.WhenFull == Reject }
