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

// routes has each request's handler, its cost in memory, and the rights of which a
// client needs one. The handler then checks that right for each topic that it touches.
var routes = [wire.EndOfRequests]struct {
	right  access.Right
	handle handler
	cost   cost
}{
	wire.TypeMetadata:        {listener.AnyRight, waiting((*conn).metadata), metadataCost},
	wire.TypeProduce:         {access.Produce, (*conn).startProduce, produceCost},
	wire.TypeFetch:           {access.Consume, (*conn).startFetch, perByte(16)},
	wire.TypeOffsets:         {listener.AnyRight, waiting((*conn).offsets), plain},
	wire.TypeJoin:            {access.Consume, (*conn).join, perByte(64)},
	wire.TypeHeartbeat:       {listener.AnyRight, (*conn).heartbeat, plain},
	wire.TypeCommit:          {access.Consume, (*conn).commit, perByte(48)},
	wire.TypeRelease:         {access.Consume, (*conn).release, perByte(24)},
	wire.TypeCreateTopic:     {access.Admin, waiting((*conn).changeTopic), perByte(24)},
	wire.TypeAlterTopic:      {access.Admin, waiting((*conn).changeTopic), perByte(24)},
	wire.TypeDeleteTopic:     {access.Admin, waiting((*conn).deleteTopic), plain},
	wire.TypeListGroups:      {access.Consume, waiting((*conn).listGroups), groupViewCost},
	wire.TypeDescribeGroup:   {access.Consume, waiting((*conn).describeGroup), groupViewCost},
	wire.TypeSeek:            {access.Admin, waiting((*conn).seek), perByte(32)},
	wire.TypeDeleteGroup:     {access.Admin, waiting((*conn).deleteGroup), plain},
	wire.TypeHealth:          {listener.AnyRight, waiting((*conn).health), plain},
	wire.TypeBackup:          {access.Admin, waiting((*conn).backup), backupCost},
	wire.TypeWork:            {access.Consume, (*conn).work, perByte(64)},
	wire.TypeAnswer:          {access.Consume, (*conn).answer, answerCost},
	wire.TypeRemainder:       {access.Consume, waiting((*conn).remainder), perByte(12)},
	wire.TypeAlterGroup:      {access.Admin, waiting((*conn).alterGroup), groupViewCost},
	wire.TypePending:         {access.Consume, waiting((*conn).pending), queueCost},
	wire.TypeRetry:           {access.Admin, waiting((*conn).retryOrSkip), queueCost},
	wire.TypeSkip:            {access.Admin, waiting((*conn).retryOrSkip), queueCost},
	wire.TypeSchedule:        {access.Produce, (*conn).schedule, scheduleCost},
	wire.TypeListScheduled:   {access.Consume, waiting((*conn).listScheduled), scheduledPageCost},
	wire.TypeCancelScheduled: {access.Admin, waiting((*conn).cancelScheduled), plain},
	wire.TypeStatus:          {access.Admin, waiting((*conn).status), plain},
	wire.TypePurge:           {access.Admin, waiting((*conn).purge), perByte(32)},
	wire.TypeClusterStatus:   {access.Admin, ofCluster(waiting((*conn).clusterStatus)), plain},
	wire.TypeClusterRemove:   {access.Admin, ofCluster(waiting((*conn).removeNode)), plain},
	wire.TypeClusterHandover: {access.Admin, ofCluster(waiting((*conn).handOver)), plain},
	wire.TypeClusterVerify:   {access.Admin, ofCluster(waiting((*conn).verifyCluster)), plain},
	wire.TypeClusterKey:      {access.Admin, ofCluster(waiting((*conn).joinKey)), plain},
}

func routed(kind wire.Type) bool { return kind < wire.EndOfRequests && routes[kind].handle != nil }

// route starts a request, or answers it with the reason why it cannot start.
func (c *conn) route(r request, body []byte) {
	if !routed(r.kind) {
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
			c.Doubt()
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
