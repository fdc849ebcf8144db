package crash

import (
	"context"
	"errors"
	"os"

	"github.com/weirmq/weir/internal/crash/netns"
)

// The faults of a cluster, besides faultKill and faultPower.
const (
	faultBlackout  = "blackout"
	faultPartition = "partition"
	faultOneWay    = "one-way"
	faultPause     = "pause"
	faultTerm      = "term"
	faultWipe      = "wipe"
)

var allClusterFaults = []string{faultKill, faultPower, faultBlackout, faultPartition, faultOneWay, faultPause, faultTerm, faultWipe}

// inflict begins a fault. The fault lasts until heal.
func (t *testbed) inflict(ctx context.Context, s clusterStrike, victim *node) error {
	t.say("%s of %s", s.fault, victim.name)
	switch s.fault {
	case faultKill:
		return victim.kill()
	case faultPower:
		return t.cutPower(victim)
	case faultBlackout:
		return t.cutPower(t.nodes...)
	case faultPartition, faultOneWay:
		return testbedError(t.network.Drop(t.severed(s, victim)...))
	case faultPause:
		return victim.process.Freeze()
	case faultTerm:
		// Before it is ready, a process may not be listening for the signal yet.
		if _, _, err := victim.process.Await(ctx); err != nil {
			return err
		}
		return victim.stop()
	default:
		t.wiped = append(t.wiped, victim.id)
		return errors.Join(t.cutPower(victim), testbedError(os.RemoveAll(victim.data())))
	}
}

// heal ends the fault that inflict began.
func (t *testbed) heal(s clusterStrike, victim *node) error {
	t.say("healing")
	if s.fault == faultPause {
		return victim.process.Thaw()
	}
	if err := t.network.Drop(); err != nil {
		return testbedError(err)
	}
	return each(t.nodes, func(n *node) error {
		if n.process != nil {
			return nil
		}
		return t.start(n)
	})
}

// cutPower drops the victims' links first. The kernel would otherwise close their
// connections, which tells the others at once what they should have to find out.
func (t *testbed) cutPower(victims ...*node) error {
	var paths []netns.Path
	for _, v := range victims {
		paths = append(paths, bothWays(v.host, netns.Clients)...)
		for _, other := range t.others(v) {
			paths = append(paths, bothWays(v.host, other.host)...)
		}
	}
	if err := t.network.Drop(paths...); err != nil {
		return testbedError(err)
	}
	if err := each(victims, (*node).kill); err != nil {
		return err
	}
	return each(victims, func(v *node) error { return testbedError(v.disk.Cut()) })
}

// severed is the paths that a partition drops. Clients still reach every node, so that one
// which is cut off has the chance to give them a stale answer.
func (t *testbed) severed(s clusterStrike, victim *node) (paths []netns.Path) {
	peers := t.others(victim)
	if s.onePeer {
		peers = peers[:1]
	}
	for _, peer := range peers {
		switch {
		case s.fault == faultPartition:
			paths = append(paths, bothWays(victim.host, peer.host)...)
		case s.deaf:
			paths = append(paths, netns.Path{From: peer.host, To: victim.host})
		default:
			paths = append(paths, netns.Path{From: victim.host, To: peer.host})
		}
	}
	return paths
}

func bothWays(a, b int) []netns.Path { return []netns.Path{{From: a, To: b}, {From: b, To: a}} }
