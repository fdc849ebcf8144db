package server

import (
	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/listener"
	"github.com/weirmq/weir/internal/wire"
)

// A handler starts a request. If it returns nil it has replied, or will.
type handler func(c *conn, r request, body []byte) error

// routes has each request's handler, and the rights of which a client needs
// one. The handler then checks that right for each topic that it touches.
var routes = [wire.EndOfRequests]struct {
	right  access.Right
	handle handler
}{
	wire.TypeMetadata:      {listener.AnyRight, waiting((*conn).metadata)},
	wire.TypeProduce:       {access.Produce, (*conn).startProduce},
	wire.TypeFetch:         {access.Consume, (*conn).startFetch},
	wire.TypeOffsets:       {listener.AnyRight, waiting((*conn).offsets)},
	wire.TypeJoin:          {access.Consume, (*conn).join},
	wire.TypeHeartbeat:     {listener.AnyRight, (*conn).heartbeat},
	wire.TypeCommit:        {access.Consume, (*conn).commit},
	wire.TypeRelease:       {access.Consume, (*conn).release},
	wire.TypeCreateTopic:   {access.Admin, waiting((*conn).changeTopic)},
	wire.TypeAlterTopic:    {access.Admin, waiting((*conn).changeTopic)},
	wire.TypeDeleteTopic:   {access.Admin, waiting((*conn).deleteTopic)},
	wire.TypeListGroups:    {access.Consume, waiting((*conn).listGroups)},
	wire.TypeDescribeGroup: {access.Consume, waiting((*conn).describeGroup)},
	wire.TypeSeek:          {access.Admin, waiting((*conn).seek)},
	wire.TypeDeleteGroup:   {access.Admin, waiting((*conn).deleteGroup)},
	wire.TypeHealth:        {listener.AnyRight, waiting((*conn).health)},
	wire.TypeBackup:        {access.Admin, waiting((*conn).backup)},
}

// route starts a request, or answers it with the reason why it cannot start.
func (c *conn) route(r request, body []byte) {
	if r.kind >= wire.EndOfRequests || routes[r.kind].handle == nil {
		err := errcode.New(errcode.Unsupported, "this broker takes no request of type %d here", r.kind)
		r.kind = 0 // so that a client cannot invent labels for the count of errors
		c.reply(r, nil, err)
		return
	}
	err := c.Require(routes[r.kind].right, r.kind.String())
	if err == nil {
		err = routes[r.kind].handle(c, r, body)
	}
	if err != nil {
		c.reply(r, nil, err)
	}
}

// waiting makes a handler of a function that may wait, by giving it a goroutine.
// Its message must hold no byte slice, as the frame's memory is reused.
func waiting[M any, P interface {
	*M
	wire.Message
}](serve func(*conn, request, P) (wire.Message, error)) handler {
	return func(c *conn, r request, body []byte) error {
		m := P(new(M))
		if err := wire.Decode(body, m); err != nil {
			return err
		}
		c.workers.Go(func() {
			answer, err := serve(c, r, m)
			c.reply(r, answer, err)
		})
		return nil
	}
}

// topic finds a topic that the client has a right to.
func (c *conn) topic(right access.Right, id uint64) (*broker.Topic, error) {
	t, err := c.b.TopicByID(id)
	if err == nil {
		err = c.Allow(right, t.Name)
	}
	if err != nil {
		return nil, err
	}
	return t.Usable()
}

// partition finds a partition that the client has a right to.
func (c *conn) partition(right access.Right, id uint64, index int32) (*broker.Partition, error) {
	t, err := c.topic(right, id)
	if err != nil {
		return nil, err
	}
	return t.Partition(index)
}
