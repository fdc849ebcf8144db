package kafka

// A topic's settings under Kafka's names, which Kafka calls configs. There are three kinds:
//
//	stored    is one of Weir's settings, and can be changed
//	fixed     says what Weir always does, and is accepted with a value that means the same
//	harmless  is not described, and is accepted with a value that asks for nothing more than Weir does
//
// Any other config is refused, never ignored. A setting with no Kafka name is never touched.

import (
	"math"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/settings"
)

// A storedConfig is a setting of Weir's that has a Kafka name.
type storedConfig struct {
	name  string
	kind  kmsg.ConfigType
	field func(*settings.Topic) *int64
	// retention says that the setting limits what is kept. No limit is -1 in Kafka and 0 in Weir.
	retention bool
	// perPartition says that Kafka's value is for each partition, and Weir's for the whole topic.
	perPartition bool
}

var (
	retentionMs = storedConfig{
		name: "retention.ms", kind: kmsg.ConfigTypeLong, retention: true,
		field: func(t *settings.Topic) *int64 { return &t.RetentionMs },
	}
	retentionBytes = storedConfig{
		name: "retention.bytes", kind: kmsg.ConfigTypeLong, retention: true, perPartition: true,
		field: func(t *settings.Topic) *int64 { return &t.RetentionBytes },
	}
	segmentBytes = storedConfig{
		name: "segment.bytes", kind: kmsg.ConfigTypeInt,
		field: func(t *settings.Topic) *int64 { return &t.SegmentBytes },
	}
	storedConfigs = []storedConfig{retentionMs, retentionBytes, segmentBytes}
)

func findStored(name string) (storedConfig, bool) {
	for _, stored := range storedConfigs {
		if stored.name == name {
			return stored, true
		}
	}
	return storedConfig{}, false
}

// get returns Kafka's value. A partition's share is rounded up, so that it is never 0.
func (sc storedConfig) get(t settings.Topic) int64 {
	value := *sc.field(&t)
	switch {
	case sc.retention && value == 0:
		return -1
	case sc.perPartition:
		return (value + t.Partitions - 1) / t.Partitions
	}
	return value
}

func (sc storedConfig) text(t settings.Topic) string { return strconv.FormatInt(sc.get(t), 10) }

// set takes Kafka's value. The value that get returns changes nothing, though it may have been rounded.
func (sc storedConfig) set(t *settings.Topic, text string) error {
	value, err := strconv.ParseInt(text, 10, 64)
	if err != nil || value < -1 {
		return refuse(invalidConfig, "%s must be a whole number and at least -1, not %.60q", sc.name, text)
	}
	switch {
	case value == sc.get(*t):
	case !sc.retention:
		*sc.field(t) = value
	case value == -1 || value == math.MaxInt64:
		*sc.field(t) = 0
	case sc.perPartition:
		*sc.field(t) = min(max(value, 1), math.MaxInt64/t.Partitions) * t.Partitions
	default:
		*sc.field(t) = max(value, 1) // Kafka's 0 is "as little as can be"
	}
	return nil
}

// A fixedConfig has the same value for every topic.
type fixedConfig struct {
	name, value string
	kind        kmsg.ConfigType
}

// unlimited is how Kafka writes a bound that never applies.
const unlimited = "9223372036854775807"

func (s *service) fixedConfigs(brokers topology) []fixedConfig {
	return []fixedConfig{
		{"cleanup.policy", "delete", kmsg.ConfigTypeList},
		{"compression.type", "uncompressed", kmsg.ConfigTypeString}, // as consumers get records, whatever is on the disk
		{"max.message.bytes", strconv.Itoa(s.limits.RecordBytes), kmsg.ConfigTypeInt},
		{"message.timestamp.type", "CreateTime", kmsg.ConfigTypeString},
		{"message.timestamp.before.max.ms", unlimited, kmsg.ConfigTypeLong},
		{"message.timestamp.after.max.ms", unlimited, kmsg.ConfigTypeLong},
		{"min.insync.replicas", strconv.Itoa(majority(len(brokers.replicas))), kmsg.ConfigTypeInt},
		{"remote.storage.enable", "false", kmsg.ConfigTypeBoolean},
		{"unclean.leader.election.enable", "false", kmsg.ConfigTypeBoolean},
	}
}

func (s *service) findFixed(brokers topology, name string) (fixedConfig, bool) {
	for _, fixed := range s.fixedConfigs(brokers) {
		if fixed.name == name {
			return fixed, true
		}
	}
	return fixedConfig{}, false
}

// harmless reports whether a topic already does all that a config asks, and whether the name is one that can be harmless.
func (s *service) harmless(t settings.Topic, brokers topology, name, value string) (satisfied, known bool) {
	number, err := strconv.ParseInt(value, 10, 64)
	isCount := err == nil && number >= 0
	syncsBeforeAck := t.Durability != settings.Fast
	switch name {
	case "delete.retention.ms", "min.compaction.lag.ms", "max.compaction.lag.ms": // only compaction heeds these
		return isCount, true
	case "min.cleanable.dirty.ratio":
		ratio, err := strconv.ParseFloat(value, 64)
		return err == nil && ratio >= 0 && ratio <= 1, true
	case "min.insync.replicas":
		return isCount && number >= 1 && number <= int64(majority(brokers.mostReplicas())), true
	case "unclean.leader.election.enable": // true only permits what Weir never does
		return strings.EqualFold(value, "true") || strings.EqualFold(value, "false"), true
	case "remote.storage.enable":
		return strings.EqualFold(value, "false"), true
	case "local.retention.ms", "local.retention.bytes": // -2 is "the same as retention"
		return number == -2, true
	case "leader.replication.throttled.replicas", "follower.replication.throttled.replicas":
		return value == "", true
	case "message.timestamp.difference.max.ms":
		return value == unlimited, true
	case "max.message.bytes": // Kafka counts a batch's header too, so its own default is a little over 1 MiB
		largest := int64(s.limits.RecordBytes)
		return number >= largest && number <= largest+headerSize, true
	case "flush.messages":
		return isCount && number >= 1 && (syncsBeforeAck || value == unlimited), true
	case "flush.ms":
		return isCount && (syncsBeforeAck || number >= t.SyncIntervalMs), true
	}
	return false, false
}

// setConfig changes t as a config asks, or finds that it need not, or refuses.
func (s *service) setConfig(t *settings.Topic, brokers topology, name, value string) error {
	value = strings.TrimSpace(value)
	if stored, ok := findStored(name); ok {
		return stored.set(t, value)
	}
	fixed, isFixed := s.findFixed(brokers, name)
	satisfied, known := s.harmless(*t, brokers, name, value)
	switch {
	case satisfied, isFixed && value == fixed.value:
		return nil
	case isFixed:
		return refuse(invalidConfig, "%s=%.60q is not supported: in Weir it is %s", name, value, fixed.value)
	case known:
		return refuse(invalidConfig, "%s=%.60q is not supported for this topic: see docs/kafka.md", name, value)
	}
	return refuse(invalidConfig, "%.60q is not supported: Weir can change retention.ms, retention.bytes and segment.bytes", name)
}

// resetConfig gives a stored config the broker's default. No other kind has anything to reset.
func (s *service) resetConfig(t *settings.Topic, name string) {
	if stored, ok := findStored(name); ok {
		defaults := s.broker.Defaults()
		*stored.field(t) = *stored.field(&defaults)
	}
}

// checkRanges refuses settings that are outside Weir's ranges.
func checkRanges(t settings.Topic) error {
	if _, err := t.With(t.Values()...); err != nil {
		return refuse(invalidConfig, "%v", err)
	}
	return nil
}

// A config is one line of a description.
type config struct {
	name, value string
	kind        kmsg.ConfigType
	source      kmsg.ConfigSource
	readOnly    bool
}

// topicConfigs describes a topic. Weir does not record which settings were chosen,
// so a setting counts as the topic's own if it differs from the broker's default.
func (s *service) topicConfigs(t settings.Topic) []config {
	fixed := s.fixedConfigs(s.topology())
	defaults := s.broker.Defaults()
	configs := make([]config, 0, len(storedConfigs)+len(fixed))
	for _, stored := range storedConfigs {
		source := kmsg.ConfigSourceDynamicTopicConfig
		if *stored.field(&t) == *stored.field(&defaults) {
			source = kmsg.ConfigSourceDefaultConfig
		}
		configs = append(configs, config{name: stored.name, value: stored.text(t), kind: stored.kind, source: source})
	}
	for _, f := range fixed {
		configs = append(configs, config{name: f.name, value: f.value, kind: f.kind, source: kmsg.ConfigSourceDefaultConfig, readOnly: true})
	}
	return configs
}
