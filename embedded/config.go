package embedded

import (
	"cmp"
	"log/slog"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/settings"
)

// Config says how to run a broker. Only Dir is required, and a field left zero
// has the default that docs/operations.md gives.
type Config struct {
	// Dir is the data directory. It is made if it is missing.
	Dir string
	// Listen is the address for Weir's clients. The default is a free port on loopback.
	Listen string
	// Advertise is the address at which Weir's clients reach a node of a cluster. The default is Listen.
	Advertise string
	// Metrics is the address of /metrics and /healthz. The default is none.
	Metrics string
	// Kafka is the address for Kafka's clients. The default is none.
	Kafka string
	// KafkaAdvertise is the address that Kafka's clients are told to use. The
	// default is the one that each connected to.
	KafkaAdvertise string
	// HTTP is the address for HTTP clients. The default is none.
	HTTP string

	// TLSCert and TLSKey are PEM files, read again when they change.
	TLSCert, TLSKey string
	// Tokens is a file made by `weir token create`, read again when it changes.
	Tokens string
	// Insecure allows an address other than loopback without both TLS and tokens.
	Insecure bool

	// NoAutoCreate stops a produce from making its topic.
	NoAutoCreate bool
	// Topics are the settings of new topics, where their maker gives none.
	Topics TopicDefaults

	// MinFree is the room, in bytes, below which produces get "disk full".
	MinFree int64
	// JournalBytes is the size of one of the journal's two files.
	JournalBytes int
	// The limits of the same names.
	MaxRecordBytes, MaxPartitions, MaxGroups, MaxConnections, MaxBufferBytes int
	// MaxPending bounds the records that one shared group has taken up and not finished.
	MaxPending int
	// MaxScheduled bounds how many scheduled records wait, and MaxScheduledBytes their size.
	MaxScheduled      int
	MaxScheduledBytes int64

	// Logger gets the broker's log. The default is slog.Default().
	Logger *slog.Logger
}

// TopicDefaults are the settings of `weir topic create`.
type TopicDefaults struct {
	Partitions     int
	Durability     string // "sync", "interval" or "fast"
	SyncInterval   time.Duration
	SegmentBytes   int64
	Retention      time.Duration
	RetentionBytes int64
	Capacity       int64
	WhenFull       string // "drop-oldest" or "reject"
	DropFinished   bool
	Compression    string // "none" or "zstd"
}

// values are the defaults that are set, as the broker takes them.
func (d TopicDefaults) values() ([]settings.Value, error) {
	durability := slices.Index(settings.DurabilityNames, cmp.Or(d.Durability, "sync"))
	whenFull := slices.Index(settings.WhenFullNames, cmp.Or(d.WhenFull, "drop-oldest"))
	compression := slices.Index(settings.CompressionNames, cmp.Or(d.Compression, "none"))
	milliseconds := func(d time.Duration) int64 { // rounded up, so that a short time never means "for ever"
		if d > 0 {
			d += time.Millisecond - 1
		}
		return d.Milliseconds()
	}
	set := settings.Topic{
		Partitions: int64(d.Partitions), Durability: int64(durability), SyncIntervalMs: milliseconds(d.SyncInterval),
		SegmentBytes: d.SegmentBytes, RetentionMs: milliseconds(d.Retention), RetentionBytes: d.RetentionBytes,
		Capacity: d.Capacity, WhenFull: int64(whenFull), DropFinished: settings.Switch(d.DropFinished),
		Compression: int64(compression),
	}
	values := slices.DeleteFunc(set.Values(), func(v settings.Value) bool { return v.Value == 0 })
	_, err := settings.Default().With(values...)
	return values, err
}
