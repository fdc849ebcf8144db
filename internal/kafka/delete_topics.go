package kafka

// DeleteTopics. A topic is gone by the time of the reply.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/access"
)

func (c *conn) deleteTopics(req *kmsg.DeleteTopicsRequest) kmsg.Response {
	resp := &kmsg.DeleteTopicsResponse{}
	for _, name := range req.TopicNames {
		err := c.Allow(access.Admin, name)
		if err == nil {
			err = c.broker.DeleteTopic(name)
		}
		resp.Topics = append(resp.Topics, kmsg.DeleteTopicsResponseTopic{Topic: &name, ErrorCode: c.topicCode(err)})
	}
	return resp
}
