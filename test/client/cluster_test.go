package client_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/roster"
	"github.com/weirmq/weir/internal/roster/rostertest"
)

// A leadership is a run of the rig's broker, and two proxies stand for two nodes.
func TestClientsFindTheNextLeader(t *testing.T) {
	for name, lose := range map[string]func(*proxy){
		"stopped":   func(p *proxy) { _ = p.listener.Close() },
		"power cut": func(p *proxy) { p.freeze(true) },
	} {
		t.Run(name, func(t *testing.T) {
			r, cluster := newRig(t), rostertest.New("x")
			r.create("t")
			nodes := []*proxy{startProxy(t, r.addr), startProxy(t, r.addr)}
			elect := func(leader *proxy) {
				r.stop()
				cluster.Change(func(v *roster.View) {
					v.Term++
					v.Nodes[0].Address = leader.addr()
				})
				r.cluster = cluster
				r.start()
			}
			elect(nodes[0])
			c, err := weir.Dial(r.ctx, nodes[0].addr()+", "+nodes[1].addr(), weir.Logger(r.log.Logger()))
			r.ok(err)
			defer func() { r.ok(c.Close()) }()

			// Only the cluster's own limit on silence can end a session this long.
			session := weir.SessionTimeout(time.Hour)
			ctx, stop := context.WithCancel(r.ctx)
			defer stop()
			var ordered, shared seen
			consumers := []<-chan error{
				background(func() error { return c.Consume(ctx, "ordered", []string{"t"}, ordered.handle, session) }),
				background(func() error { return c.Consume(ctx, "shared", []string{"t"}, shared.handle, session, weir.Shared()) }),
			}
			deliver := func(n int) {
				_, err := c.Produce(r.ctx, "t", numbered(n, n+1)...)
				r.ok(err)
				r.until("both groups have the record", func() bool {
					return slices.Contains(ordered.list(), n) && slices.Contains(shared.list(), n)
				})
			}
			deliver(0)
			lose(nodes[0])
			elect(nodes[1])
			deliver(1)

			stop()
			for _, result := range consumers {
				r.ok(receive(r, result))
			}
			equal(t, "records", r.numbers("t"), []int{0, 1})
		})
	}
}
