package kafka

// DeleteTopics. A topic is gone by the time of the reply.

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (c *conn) deleteTopics(req *kmsg.DeleteTopicsRequest) kmsg.Response {
	resp := &kmsg.DeleteTopicsResponse{}
	for name, repeated := range distinct(req.TopicNames, itself) {
		err := errNamedTwice
		if !repeated {
			err = c.deleteTopic(name)
		}
		resp.Topics = append(resp.Topics, kmsg.DeleteTopicsResponseTopic{Topic: &name, ErrorCode: c.topicCode(err)})
	}
	return resp
}

func (c *conn) deleteTopic(name string) error {
	if err := c.administer(name); err != nil {
		return err
	}
	return c.DeleteTopic(name)
}
