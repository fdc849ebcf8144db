package kafka

// AlterConfigs. As in Kafka, a config that the request leaves out goes back to the broker's default.
// Unlike Kafka, Weir refuses the request if that would shorten retention: an omission never drops records.

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/settings"
)

func (c *conn) alterConfigs(req *kmsg.AlterConfigsRequest) kmsg.Response {
	key := func(r kmsg.AlterConfigsRequestResource) resource { return resource{r.ResourceType, r.ResourceName} }
	resp := &kmsg.AlterConfigsResponse{}
	for asked, repeated := range distinct(req.Resources, key) {
		edits := make([]edit, len(asked.Configs))
		for i, config := range asked.Configs {
			edits[i] = edit{kmsg.IncrementalAlterConfigOpSet, config.Name, config.Value}
		}
		err := c.alter(alteration{resource: key(asked), edits: edits, repeated: repeated, replaces: true, dryRun: req.ValidateOnly})
		resp.Resources = append(resp.Resources, kmsg.AlterConfigsResponseResource{
			ResourceType: asked.ResourceType, ResourceName: asked.ResourceName,
			ErrorCode: c.topicCode(err), ErrorMessage: message(err),
		})
	}
	return resp
}

// resetOmitted gives the broker's default to each stored config that no edit names.
func (s *service) resetOmitted(t *settings.Topic, edits []edit) error {
	for _, stored := range storedConfigs {
		if slices.ContainsFunc(edits, func(e edit) bool { return e.name == stored.name }) {
			continue
		}
		before := *t
		s.resetConfig(t, stored.name)
		if stored.retention && keepsLess(*stored.field(t), *stored.field(&before)) {
			return refuse(invalidConfig, "leaving out %s would take it from %s to the broker's default of %s, and could drop records: give it a value",
				stored.name, stored.text(before), stored.text(*t))
		}
	}
	return nil
}

// keepsLess compares two limits on retention, of which 0 is none.
func keepsLess(limit, than int64) bool { return limit != 0 && (than == 0 || limit < than) }
