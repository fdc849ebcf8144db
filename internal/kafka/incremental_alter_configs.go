package kafka

// IncrementalAlterConfigs. Deleting a config gives it the broker's default.

import "github.com/twmb/franz-go/pkg/kmsg"

func (c *conn) incrementalAlterConfigs(req *kmsg.IncrementalAlterConfigsRequest) kmsg.Response {
	key := func(r kmsg.IncrementalAlterConfigsRequestResource) resource {
		return resource{r.ResourceType, r.ResourceName}
	}
	resp := &kmsg.IncrementalAlterConfigsResponse{}
	for asked, repeated := range distinct(req.Resources, key) {
		edits := make([]edit, len(asked.Configs))
		for i, config := range asked.Configs {
			edits[i] = edit{config.Op, config.Name, config.Value}
		}
		err := c.alter(alteration{resource: key(asked), edits: edits, repeated: repeated, dryRun: req.ValidateOnly})
		resp.Resources = append(resp.Resources, kmsg.IncrementalAlterConfigsResponseResource{
			ResourceType: asked.ResourceType, ResourceName: asked.ResourceName,
			ErrorCode: c.topicCode(err), ErrorMessage: message(err),
		})
	}
	return resp
}
