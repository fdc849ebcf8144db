package kafka

// DescribeConfigs, of a topic or of the broker. A resource that is named twice is described once,
// or a short request could ask for a vast reply. No config has documentation.

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/listener"
)

// describedBytes is what a reply spends on one config, with its synonym.
const describedBytes = 512

// A resource is something that has configs.
type resource struct {
	kind kmsg.ConfigResourceType
	name string
}

var errResourceKind = refuse(invalidRequest, "in Weir only topics and the broker have configs")

func (c *conn) describeConfigs(req *kmsg.DescribeConfigsRequest) kmsg.Response {
	key := func(r kmsg.DescribeConfigsRequestResource) resource { return resource{r.ResourceType, r.ResourceName} }
	resp := &kmsg.DescribeConfigsResponse{}
	for asked := range distinct(req.Resources, key) {
		configs, err := c.configsOf(key(asked))
		if len(asked.ConfigNames) > 0 {
			configs = slices.DeleteFunc(configs, func(c config) bool { return !slices.Contains(asked.ConfigNames, c.name) })
		}
		if !c.reserve(describedBytes * len(configs)) {
			return nil
		}
		resp.Resources = append(resp.Resources, kmsg.DescribeConfigsResponseResource{
			ResourceType: asked.ResourceType, ResourceName: asked.ResourceName,
			ErrorCode: c.topicCode(err), ErrorMessage: message(err),
			Configs: describeEach(configs, req.IncludeSynonyms),
		})
	}
	return resp
}

func (c *conn) configsOf(r resource) ([]config, error) {
	switch r.kind {
	case kmsg.ConfigResourceTypeTopic:
		t, err := c.findTopic(r.name, false)
		if err != nil {
			return nil, err
		}
		return c.topicConfigs(t.Settings()), nil
	case kmsg.ConfigResourceTypeBroker:
		if err := c.needForCluster(listener.AnyRight); err != nil {
			return nil, err
		}
		return c.brokerConfigs(r.name)
	default:
		return nil, errResourceKind
	}
}

// describeEach makes each config its own only synonym.
func describeEach(configs []config, withSynonyms bool) []kmsg.DescribeConfigsResponseResourceConfig {
	described := make([]kmsg.DescribeConfigsResponseResourceConfig, len(configs))
	for i := range configs {
		c := &configs[i]
		described[i] = kmsg.DescribeConfigsResponseResourceConfig{
			Name: c.name, Value: &c.value, ConfigType: c.kind, ReadOnly: c.readOnly,
			Source: c.source, IsDefault: c.source == kmsg.ConfigSourceDefaultConfig,
		}
		if withSynonyms {
			described[i].ConfigSynonyms = []kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{{Name: c.name, Value: &c.value, Source: c.source}}
		}
	}
	return described
}
