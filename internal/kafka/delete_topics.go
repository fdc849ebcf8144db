package kafka

// DeleteTopics. A topic is gone by the time of the reply.

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (c *conn) deleteTopics(req *kmsg.DeleteTopicsRequest) kmsg.Response {
	resp := &kmsg.DeleteTopicsResponse{}
	for _, name := range req.TopicNames {
		err := c.DeleteTopic(name)
		resp.Topics = append(resp.Topics, kmsg.DeleteTopicsResponseTopic{Topic: &name, ErrorCode: c.topicCode(err)})
	}
	return resp
}
