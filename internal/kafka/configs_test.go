package kafka

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/settings"
)

var theBroker = resource{kmsg.ConfigResourceTypeBroker, "1"}

func (c *client) describe(r resource, names ...string) kmsg.DescribeConfigsResponseResource {
	return ask[*kmsg.DescribeConfigsResponse](c, describeRequest(r, names...)).Resources[0]
}

func (c *client) alter(r resource, configs ...string) int16 {
	return ask[*kmsg.AlterConfigsResponse](c, alterRequest(r, configs...)).Resources[0].ErrorCode
}

func (c *client) edit(r resource, op kmsg.IncrementalAlterConfigOp, configs ...string) int16 {
	return ask[*kmsg.IncrementalAlterConfigsResponse](c, incrementalRequest(r, op, configs...)).Resources[0].ErrorCode
}

// unusualTopic has every setting changed, and a cap that its partitions do not divide.
func (r *rig) unusualTopic() *broker.Topic {
	return r.topic("orders", set(settings.Partitions, 3), set(settings.Durability, settings.Fast), set(settings.SyncIntervalMs, 77),
		set(settings.SegmentBytes, 1<<20), set(settings.RetentionMs, 5e6), set(settings.RetentionBytes, 10_000_000), set(settings.Capacity, 500),
		set(settings.WhenFull, settings.Reject), set(settings.DropFinished, 1), set(settings.Compression, settings.Zstd))
}

func TestDescribeConfigs(t *testing.T) {
	r := newRig(t, broker.Config{Defaults: []settings.Value{set(settings.RetentionMs, 5e6)}}, nil)
	r.unusualTopic()
	c := r.dial()
	for _, want := range []struct {
		resource
		config, value string
		source        kmsg.ConfigSource
	}{
		{topicNamed("orders"), "retention.ms", "5000000", kmsg.ConfigSourceDefaultConfig},
		{topicNamed("orders"), "retention.bytes", "3333334", kmsg.ConfigSourceDynamicTopicConfig},
		{topicNamed("orders"), "segment.bytes", "1048576", kmsg.ConfigSourceDynamicTopicConfig},
		{topicNamed("orders"), "max.message.bytes", "1048576", kmsg.ConfigSourceDefaultConfig},
		{theBroker, "log.retention.bytes", "-1", kmsg.ConfigSourceStaticBrokerConfig},
		{theBroker, "auto.create.topics.enable", "false", kmsg.ConfigSourceStaticBrokerConfig},
	} {
		configs := c.describe(want.resource, want.config, "unknown").Configs
		equal(t, "configs", len(configs), 1)
		equal(t, want.config, *configs[0].Value, want.value)
		equal(t, "the source of "+want.config, configs[0].Source, want.source)
	}
}

func TestADescriptionIsAcceptedBackAndChangesNothing(t *testing.T) {
	r := newRig(t, broker.Config{Defaults: []settings.Value{set(settings.RetentionMs, 1e6), set(settings.RetentionBytes, 1e9)}}, nil)
	c := r.dial()
	forever := r.topic("forever", set(settings.RetentionMs, 0), set(settings.RetentionBytes, 0))
	for _, topic := range []*broker.Topic{r.unusualTopic(), forever, r.topic("plain", set(settings.Partitions, 7))} {
		before := topic.Settings()
		var all, own []string
		for _, config := range c.describe(topicNamed(topic.Name)).Configs {
			all = append(all, config.Name+"="+*config.Value)
			if config.Source == kmsg.ConfigSourceDynamicTopicConfig {
				own = append(own, config.Name+"="+*config.Value)
			}
		}
		for _, configs := range [][]string{all, own} {
			equal(t, "AlterConfigs", c.alter(topicNamed(topic.Name), configs...), 0)
			equal(t, "IncrementalAlterConfigs", c.edit(topicNamed(topic.Name), kmsg.IncrementalAlterConfigOpSet, configs...), 0)
			equal(t, "settings", topic.Settings(), before)
		}
	}
	var all []string
	for _, config := range c.describe(theBroker).Configs {
		all = append(all, config.Name+"="+*config.Value)
	}
	equal(t, "the broker's", c.alter(theBroker, all...), 0)
	equal(t, "a change to the broker", c.alter(theBroker, "num.partitions=2"), invalidRequest)
}

func TestAlterConfigsResetsOnlyWhatHasAKafkaName(t *testing.T) {
	r := newRig(t, broker.Config{}, nil)
	topic := r.unusualTopic()
	want := topic.Settings()
	want.RetentionMs = 9e6
	want.RetentionBytes = 0
	want.SegmentBytes = r.Defaults().SegmentBytes
	equal(t, "code", r.dial().alter(topicNamed("orders"), "retention.ms=9000000"), 0)
	equal(t, "settings", topic.Settings(), want)
}

func TestAnOmissionNeverShortensRetention(t *testing.T) {
	for name, config := range map[string]string{settings.RetentionMs: "retention.ms", settings.RetentionBytes: "retention.bytes"} {
		for _, limit := range []int64{0, 2e9} {
			r := newRig(t, broker.Config{Defaults: []settings.Value{set(name, 1e9)}}, nil)
			topic := r.topic("orders", set(name, limit))
			before := topic.Settings()
			c := r.dial()
			equal(t, "leaving out "+config, c.alter(topicNamed("orders"), "segment.bytes=1048576"), invalidConfig)
			equal(t, "settings", topic.Settings(), before)
			equal(t, "deleting "+config, c.edit(topicNamed("orders"), kmsg.IncrementalAlterConfigOpDelete, config), 0)
			equal(t, "settings", topic.Settings(), r.Defaults())
		}
	}
}

func TestAConfigIsAcceptedOnlyIfItIsHonoured(t *testing.T) {
	r := newRig(t, broker.Config{Defaults: []settings.Value{set(settings.Durability, settings.Fast)}}, nil)
	topic := r.topic("orders")
	c := r.dial()
	for config, code := range map[string]int16{
		"min.insync.replicas=1":                0,
		"min.insync.replicas=2":                invalidConfig,
		"message.timestamp.type=CreateTime":    0,
		"message.timestamp.type=LogAppendTime": invalidConfig,
		"message.timestamp.after.max.ms=1000":  invalidConfig,
		"cleanup.policy=delete":                0,
		"cleanup.policy=compact,delete":        invalidConfig,
		"compression.type=uncompressed":        0,
		"compression.type=gzip":                invalidConfig,
		"max.message.bytes=1048588":            0,
		"max.message.bytes=1000":               invalidConfig,
		"max.message.bytes=10000000":           invalidConfig,
		"delete.retention.ms=86400000":         0,
		"delete.retention.ms=soon":             invalidConfig,
		"unclean.leader.election.enable=true":  0,
		"remote.storage.enable=true":           invalidConfig,
		"flush.ms=1000":                        0,
		"flush.ms=1":                           invalidConfig,
		"flush.messages=1":                     invalidConfig,
		"segment.ms=1000":                      invalidConfig,
		"segment.bytes=-1":                     invalidConfig,
		"retention.ms=-2":                      invalidConfig,
	} {
		create := createRequest("new", 1, 1, config)
		create.ValidateOnly = true
		equal(t, "creating with "+config, ask[*kmsg.CreateTopicsResponse](c, create).Topics[0].ErrorCode, code)
		equal(t, "replacing with "+config, c.alter(topicNamed("orders"), config), code)
		equal(t, "setting "+config, c.edit(topicNamed("orders"), kmsg.IncrementalAlterConfigOpSet, config), code)
		equal(t, "settings", topic.Settings(), r.Defaults())
	}
	r.topic("synced", set(settings.Durability, settings.Sync))
	equal(t, "flushing a synced topic", c.alter(topicNamed("synced"), "flush.messages=1", "flush.ms=0"), 0)
}

func TestARefusedOrValidatedAlterationChangesNothing(t *testing.T) {
	r := newRig(t, broker.Config{}, nil)
	topic := r.topic("orders")
	c := r.dial()
	equal(t, "one bad config of two", c.alter(topicNamed("orders"), "retention.ms=1000", "cleanup.policy=compact"), invalidConfig)
	twice := alterRequest(topicNamed("orders"), "retention.ms=1000")
	twice.Resources = append(twice.Resources, twice.Resources[0])
	equal(t, "a topic named twice", ask[*kmsg.AlterConfigsResponse](c, twice).Resources[0].ErrorCode, invalidRequest)
	replace := alterRequest(topicNamed("orders"), "retention.ms=1000")
	replace.ValidateOnly = true
	equal(t, "AlterConfigs", ask[*kmsg.AlterConfigsResponse](c, replace).Resources[0].ErrorCode, 0)
	edit := incrementalRequest(topicNamed("orders"), kmsg.IncrementalAlterConfigOpSet, "retention.ms=1000")
	edit.ValidateOnly = true
	equal(t, "IncrementalAlterConfigs", ask[*kmsg.IncrementalAlterConfigsResponse](c, edit).Resources[0].ErrorCode, 0)
	equal(t, "settings", topic.Settings(), r.Defaults())
}

func TestAnyTokenDescribesTheBrokerButOnlyAnAdminAltersIt(t *testing.T) {
	r, secret, _ := guarded(t, access.Token{Rights: access.Produce})
	c := r.dial()
	equal(t, "login", c.login(secret), 0)
	equal(t, "describe", c.describe(theBroker).ErrorCode, 0)
	equal(t, "alter", c.alter(theBroker), clusterAuthorizationFailed)
}
