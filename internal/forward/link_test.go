package forward

import (
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/limits"
)

func TestWaitsForEachSideAndSaysSoOnce(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		from, to := newNode(t, p), newNode(t, p)
		from.create(testTopic, 1)
		from.fill(testTopic, 0, 10, 5)
		from.link.goDown()
		to.link.goDown()
		j := start(t, from, to)
		j.awaitNote("waiting for the source")
		j.awaitNote("waiting for the destination")
		await(t, "each side has been tried often", func() bool { return min(from.link.connections.Load(), to.link.connections.Load()) > 4 })
		from.link.down.Store(false)
		to.link.down.Store(false)
		from.awaitCommitted(10)
		j.awaitNote("the source is back")
		j.awaitNote("the destination is back")
		j.saidOnce("waiting for the source", "waiting for the destination", "the source is back", "the destination is back")

		to.link.goDown()
		await(t, "the next outage is told", func() bool { return j.said("waiting for the destination") == 2 })
		j.stop()
	})
}

func TestLostAnswersStoreNothingTwice(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		from, to := newNode(t, viaWeir), newNode(t, p)
		from.create(testTopic, 3)
		from.fill(testTopic, 0, 1, 5)
		start(t, from, to)
		for range 5 {
			from.awaitCommitted(from.count(testTopic))
			before := to.count(testTopic)
			to.link.deaf.Store(true)
			for p := range 3 {
				from.fill(testTopic, p, 1000, 100)
			}
			await(t, "records arrive", func() bool { return to.count(testTopic) > before })
			if got := from.committed(); got != before {
				t.Fatalf("%d records are committed, and %d were answered", got, before)
			}
			to.link.cut()
			to.link.deaf.Store(false)
		}
		from.awaitCommitted(from.count(testTopic))
		mirrored(t, from, to)
	})
}

func TestALostMembershipStoresNothingTwice(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		from, to := newNode(t, p), newNode(t, viaWeir)
		from.create(testTopic, 2)
		from.fill(testTopic, 0, 1, 5)
		start(t, from, to, func(c *Config) { c.Silence = 2 * time.Second })
		from.awaitCommitted(1)

		// Records are stored, and then the source stays away until the group has dropped its member.
		to.link.deaf.Store(true)
		from.fill(testTopic, 0, 2000, 100)
		from.fill(testTopic, 1, 2000, 100)
		await(t, "records arrive", func() bool { return to.count(testTopic) > 1 })
		from.link.goDown()
		to.link.cut()
		to.link.deaf.Store(false)
		await(t, "the member is dropped", func() bool { return len(from.group(testGroup).Members) == 0 })
		from.link.down.Store(false)

		from.awaitCommitted(4001)
		mirrored(t, from, to)
	})
}

func TestALinkThatGoesSilentIsReplaced(t *testing.T) {
	t.Parallel()
	from, to := newNode(t, viaWeir), newNode(t, viaWeir)
	from.create(testTopic, 1)
	from.fill(testTopic, 0, 1, 5)
	j := start(t, from, to, impatient)
	from.awaitCommitted(1)
	to.link.deaf.Store(true)
	from.fill(testTopic, 0, 1000, 100)
	j.awaitNote("no answer for 1s")
	to.link.deaf.Store(false)
	from.awaitCommitted(1001)
	mirrored(t, from, to)
}

func TestBothLinksFlap(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		from, to := newNode(t, p), newNode(t, p)
		from.create(testTopic, 3)
		start(t, from, to)
		for round := range 12 {
			before := to.count(testTopic)
			for p := range 3 {
				from.fill(testTopic, p, 500, 100)
			}
			await(t, "records arrive", func() bool { return to.count(testTopic) > before })
			[]*node{from, to}[round%2].link.cut()
		}
		from.awaitCommitted(from.count(testTopic))
		mirrored(t, from, to)
	})
}

// The record takes longer to cross than any timeout on the way, the broker's included.
func TestTimeoutsMeasureTimeWithoutProgress(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		for _, slow := range []string{"source", "destination"} {
			t.Run(slow, func(t *testing.T) {
				t.Parallel()
				hasty := withLimits(limits.Limits{FrameTimeout: 1500 * time.Millisecond})
				from, to := newNode(t, p, hasty), newNode(t, p, hasty)
				from.create(testTopic, 1)
				from.fill(testTopic, 0, 1, 1_000_000)
				link := map[string]*relay{"source": from.link, "destination": to.link}[slow]
				link.rate.Store(400_000)
				start(t, from, to, untilEnd, impatient).succeeds()
				mirrored(t, from, to)
				if sent := to.link.sent.Load(); sent > 1_100_000 {
					t.Errorf("%d bytes were sent", sent)
				}
			})
		}
	})
}

func TestProgressAt64Kbits(t *testing.T) {
	t.Parallel()
	from, to := newNode(t, viaWeir), newNode(t, viaWeir)
	from.create(testTopic, 1)
	from.fill(testTopic, 0, 20_000, 100)
	to.link.rate.Store(8000)
	start(t, from, to)
	await(t, "something is committed", func() bool { return from.committed() > 0 })
	if sent := to.link.sent.Load(); sent > 40_000 {
		t.Errorf("the first commit came after %d bytes", sent)
	}
	to.link.rate.Store(0)
}

func TestALinkWithDelayIsKeptFull(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		from, to := newNode(t, viaWeir), newNode(t, p)
		from.create(testTopic, 1)
		from.fill(testTopic, 0, 4000, 1000)
		to.link.delay.Store(int64(200 * time.Millisecond))
		start(t, from, to)
		await(t, "400 ms of 10 Mbit/s is stored and not yet committed", func() bool {
			return to.count(testTopic)-from.committed() >= 500
		})
		to.link.delay.Store(0)
	})
}

func TestAFastTopicLosesNothingToAPowerCut(t *testing.T) {
	t.Parallel()
	for _, released := range []bool{false, true} {
		from, to := newNode(t, viaWeir), newNode(t, viaWeir)
		to.link.oldWelcome.Store(released)
		from.create(testTopic, 1)
		to.create(testTopic, 1, weir.Durability("fast"), weir.SyncInterval(time.Minute))
		from.fill(testTopic, 0, 10, 5)
		start(t, from, to)
		from.awaitCommitted(10)

		stalled, release := to.disk.StallSyncs()
		from.fill(testTopic, 0, 10, 5)
		select {
		case <-stalled:
		case <-time.After(patience / 2):
			t.Error("the forwarder asked for no sync")
		}
		if got := from.committed(); got != 10 {
			t.Errorf("%d records are committed, and 10 are on disk", got)
		}
		to.cutPower(release)
		from.awaitCommitted(20)
		mirrored(t, from, to)
	}
}

func TestAFullTopicHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	from, to := newNode(t, viaWeir), newNode(t, viaWeir)
	from.create(testTopic, 1)
	from.create("alarms", 1)
	to.create(testTopic, 1, weir.Capacity(10), weir.WhenFull("reject"))
	from.fill(testTopic, 0, 1500, 10_000)
	j := start(t, from, to, func(c *Config) { c.Topics = []string{"alarms", testTopic} })
	j.awaitNote("topic full")
	from.fill("alarms", 0, 10, 5)
	await(t, "the alarms arrive", func() bool { return to.count("alarms") == 10 })

	_, err := to.AlterTopic(t.Context(), testTopic, weir.Capacity(10_000))
	check(t, err)
	from.awaitCommitted(1510)
	mirrored(t, from, to)
	j.saidOnce("topic full", "has caught up")
}
