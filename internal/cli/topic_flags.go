package cli

import (
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/settings"
)

// topicFlags are a topic's settings, as topic create, topic alter and serve take them.
type topicFlags struct {
	durability, whenFull, compression                  string
	syncInterval, retention                            time.Duration
	partitions, segmentBytes, retentionBytes, capacity int64
	dropFinished                                       bool
}

// add adds the flags. Only serve has defaults to show: elsewhere a flag that is
// left out leaves the choice to the broker.
func (t *topicFlags) add(cmd *cobra.Command, withDefaults bool) {
	if withDefaults {
		d := settings.Default()
		t.partitions, t.segmentBytes, t.syncInterval = d.Partitions, d.SegmentBytes, d.SyncInterval()
		t.durability, t.whenFull = settings.DurabilityNames[d.Durability], settings.WhenFullNames[d.WhenFull]
		t.compression = settings.CompressionNames[d.Compression]
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.VarP(countValue(&t.partitions), "partitions", "p", "number of partitions, which can grow but not shrink")
	addChoiceFlag(cmd, &t.durability, "durability", "when to acknowledge: after an immediate fsync (sync),\nafter the next timed fsync (interval), or before the fsync (fast)", settings.DurabilityNames...)
	f.Var(durationValue(&t.syncInterval), "sync-interval", "time between fsyncs in interval and fast mode")
	f.Var(sizeValue(&t.segmentBytes), "segment-bytes", "size of each log file (segment), at least 4KiB")
	f.Var(durationValue(&t.retention), "retention", "delete records older than this; 0 keeps them for ever")
	f.Var(sizeValue(&t.retentionBytes), "retention-bytes", "delete the oldest records when the whole topic is larger than this; 0 for no cap")
	f.Var(countValue(&t.capacity), "capacity", "most records in each partition; 0 for no cap")
	addChoiceFlag(cmd, &t.whenFull, "when-full", "at --capacity, drop records or make producers wait for the slowest group", settings.WhenFullNames...)
	f.BoolVar(&t.dropFinished, "drop-finished", false, "delete the records that every group has finished; =false turns it off")
	addChoiceFlag(cmd, &t.compression, "compression", "compress sealed segments on disk, in the background", settings.CompressionNames...)
}

// changes lists the settings whose flags were given.
func (t *topicFlags) changes(cmd *cobra.Command) []settings.Value {
	var changes []settings.Value
	set := func(flag, setting string, value int64) {
		if cmd.Flags().Changed(flag) {
			changes = append(changes, settings.Value{Name: setting, Value: value})
		}
	}
	set("partitions", settings.Partitions, t.partitions)
	set("durability", settings.Durability, int64(slices.Index(settings.DurabilityNames, t.durability)))
	set("sync-interval", settings.SyncIntervalMs, t.syncInterval.Milliseconds())
	set("segment-bytes", settings.SegmentBytes, t.segmentBytes)
	set("retention", settings.RetentionMs, t.retention.Milliseconds())
	set("retention-bytes", settings.RetentionBytes, t.retentionBytes)
	set("capacity", settings.Capacity, t.capacity)
	set("when-full", settings.WhenFull, int64(slices.Index(settings.WhenFullNames, t.whenFull)))
	set("drop-finished", settings.DropFinished, settings.Switch(t.dropFinished))
	set("compression", settings.Compression, int64(slices.Index(settings.CompressionNames, t.compression)))
	return changes
}

// check refuses a value that no broker would take.
func (t *topicFlags) check(cmd *cobra.Command) error {
	if t.retention > 0 && t.retention < time.Millisecond {
		return usagef("--retention must be at least 1ms, or 0 to keep records for ever")
	}
	if _, err := settings.Default().With(t.changes(cmd)...); err != nil {
		return usageError{err}
	}
	return nil
}

// clientSettings is changes, in the client's terms.
func (t *topicFlags) clientSettings(cmd *cobra.Command) []weir.TopicSetting {
	all := map[string]weir.TopicSetting{
		settings.Partitions:     weir.Partitions(int(t.partitions)),
		settings.Durability:     weir.Durability(t.durability),
		settings.SyncIntervalMs: weir.SyncInterval(t.syncInterval),
		settings.SegmentBytes:   weir.SegmentBytes(t.segmentBytes),
		settings.RetentionMs:    weir.Retention(t.retention),
		settings.RetentionBytes: weir.RetentionBytes(t.retentionBytes),
		settings.Capacity:       weir.Capacity(t.capacity),
		settings.WhenFull:       weir.WhenFull(t.whenFull),
		settings.DropFinished:   weir.DropFinished(t.dropFinished),
		settings.Compression:    weir.Compression(t.compression),
	}
	var given []weir.TopicSetting
	for _, change := range t.changes(cmd) {
		given = append(given, all[change.Name])
	}
	return given
}
