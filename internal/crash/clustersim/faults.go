package clustersim

import (
	"errors"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/cluster/node"
)

// A fault is injected at a machine, and undoes itself after a while.
type fault struct {
	name string
	// destroys says that it takes data from a disk. Only one machine of a history suffers such
	// faults, since no cluster survives the loss of every copy.
	destroys bool
	inject   func(w *world, m *machine) (happened bool)
}

var faults = []fault{
	{name: "kill", inject: func(w *world, m *machine) bool { return w.crash(m, m.kill) }},
	{name: "power_cut", inject: func(w *world, m *machine) bool { return w.crash(m, m.cutPower) }},
	{name: "power_cut_of_all", inject: (*world).cutAllPower},
	{name: "crash_in_a_worker", inject: (*world).crashInWorker},
	{name: "isolation", inject: (*world).isolateForAWhile},
	{name: "one_way_partition", inject: (*world).cutOneWay},
	{name: "stalled_disk", inject: (*world).stallDisk},
	{name: "pause", inject: (*world).pause},
	{name: "clock_jump", inject: (*world).jumpClock},
	{name: "full_disk", inject: (*world).fillDisk},
	{name: "failed_disk_operation", inject: (*world).failDiskOp},
	{name: "clean_stop", inject: (*world).stopCleanly},
	{name: "handover", inject: (*world).handOver},
	{name: "damage", destroys: true, inject: (*world).damage},
	{name: "damage_while_running", destroys: true, inject: (*world).damageRunning},
	{name: "wiped_disk", destroys: true, inject: func(w *world, m *machine) bool { return w.rejoin(m, m.wipe) }},
	{name: "lost_journal", destroys: true, inject: func(w *world, m *machine) bool { return w.rejoin(m, m.setJournalAside) }},
	{name: "removal", destroys: true, inject: (*world).remove},
}

// injectFaults injects a random choice of the kinds of fault, for a time. Half of them hit a leader.
func (w *world) injectFaults(d time.Duration, loser *machine) {
	chosen := []fault{pick(w, faults...)}
	for _, f := range faults {
		if w.chance(0.4) {
			chosen = append(chosen, f)
		}
	}
	loser.mayRetire = true
	end := w.now + d
	var next func()
	next = func() { // as an event, so that a fault may come during a pull or an fsync
		if w.now < end {
			w.inject(pick(w, chosen...), loser)
			w.after(w.between(0, pick(w, 50*ms, 1500*ms, 1500*ms)), next)
		}
	}
	next()
	w.runFor(d)
}

func (w *world) inject(f fault, loser *machine) {
	m := pick(w, w.machines...)
	if s := w.anySession(); s != nil && w.chance(0.5) {
		m = s.p.machine
	}
	if f.destroys {
		m = loser
	}
	w.tracef("fault: %s at %s", f.name, m.name)
	if f.inject(w, m) {
		w.counts["fault "+f.name]++
	}
}

// aWhile is how long a fault lasts. It may be shorter or longer than an election's timeout.
func (w *world) aWhile() time.Duration { return w.between(0, pick(w, 300*ms, 3*time.Second)) }

func (w *world) crash(m *machine, how func()) bool {
	running := m.proc != nil
	how()
	w.after(w.aWhile(), m.start)
	return running
}

func (w *world) cutAllPower(*machine) bool {
	for _, m := range w.machines {
		m.cutPower()
		w.after(w.between(0, 300*ms), m.start)
	}
	return true
}

// crashInWorker counts as a fault only once the crash comes. It may take the other machines with it.
func (w *world) crashInWorker(m *machine) bool {
	d := doom{in: pick(w, writer, applier, saver, mender, mender, janitor, recovering), changes: 1 + w.rand.IntN(pick(w, 4, 30)), power: w.chance(0.7)}
	d.then = func() {
		w.counts["fault crash_in_"+workerNames[d.in]]++
		if d.power && w.chance(0.2) {
			w.cutAllPower(m)
		}
		w.after(w.aWhile(), m.start)
	}
	if d.in == recovering || d.in == mender { // a long absence gives the mender work
		m.kill()
		w.after(w.between(time.Second, 4*time.Second), m.start)
	}
	m.crashIn(d)
	return false
}

func (w *world) isolateForAWhile(m *machine) bool {
	m.isolate()
	w.after(w.between(500*ms, 3*time.Second), func() {
		for _, other := range w.machines {
			delete(m.cutFrom, other)
			delete(other.cutFrom, m)
		}
	})
	return true
}

// cutOneWay makes a machine deaf or dumb, towards one peer or all.
func (w *world) cutOneWay(m *machine) bool {
	peers, deaf, lasts := w.others(m), w.chance(0.5), w.aWhile()
	if w.chance(0.5) {
		peers = []*machine{pick(w, peers...)}
	}
	for _, peer := range peers {
		from, to := m, peer
		if deaf {
			from, to = peer, m
		}
		to.cutFrom[from] = true
		w.after(lasts, func() { delete(to.cutFrom, from) })
	}
	return true
}

func (w *world) stallDisk(m *machine) bool {
	for _, k := range pick(w, []worker{writer}, []worker{applier}, []worker{saver}, []worker{mender}, []worker{writer, applier, saver, mender, janitor}) {
		m.stalled[k] = true
	}
	w.after(w.between(0, 4*time.Second), func() { m.stalled = [workers]bool{} })
	return true
}

func (w *world) pause(m *machine) bool {
	p := m.proc
	if p == nil {
		return false
	}
	p.paused = true
	w.after(w.between(0, 4*time.Second), func() {
		if s := p.session; s != nil && p.paused { // some clients still take it for the leader
			for range 3 {
				w.consume(s)
			}
		}
		w.after(3*ms, func() { p.resume(w.chance(0.5)) })
	})
	return true
}

// jumpClock moves the date, and gives the node a burst of ticks.
func (w *world) jumpClock(m *machine) bool {
	m.skew += w.between(-48*time.Hour, 48*time.Hour)
	if p := m.proc; p != nil {
		for range w.rand.IntN(60) {
			p.later(0, p.Tick)
		}
	}
	return true
}

func (w *world) fillDisk(m *machine) bool {
	m.fill(w.rand.Int64N(pick[int64](w, 1, 4<<10, 64<<10)))
	w.after(w.between(0, 4*time.Second), m.makeRoom)
	return true
}

// failDiskOp counts as a fault only once the operation fails.
func (w *world) failDiskOp(m *machine) bool {
	m.failIn = 1 + w.rand.IntN(pick(w, 20, 300))
	return false
}

// stopCleanly is what SIGTERM does.
func (w *world) stopCleanly(m *machine) bool {
	p := m.proc
	if p == nil || p.paused || slices.Contains(p.busy[:], true) {
		return false
	}
	p.Resign()
	p.HandOver(0)
	p.settle()
	p.later(w.between(0, 100*ms), func() {
		if slices.Contains(p.busy[:], true) {
			w.crash(m, m.kill)
			return
		}
		p.stop()
		w.after(w.aWhile(), m.start)
	})
	return true
}

func (w *world) handOver(heir *machine) bool {
	s := w.anySession()
	if s == nil || s.p.paused {
		return false
	}
	defer s.p.settle()
	return s.p.HandOver(heir.id)
}

// rejoin has a machine lose its identity, and join as a new node.
func (w *world) rejoin(m *machine, lose func()) bool {
	if m.id == 0 {
		return false
	}
	lose()
	w.after(w.aWhile(), m.join)
	return true
}

// remove proposes a machine's removal. The machine joins again when the cluster is healed.
func (w *world) remove(m *machine) bool {
	s := w.anySession()
	if s == nil || s.p.paused || s.p.machine == m || m.id == 0 {
		return false
	}
	defer s.p.settle()
	return errors.Is(s.p.Remove(m.id), node.ErrPending)
}

// heal ends every fault. The only help that it gives is to start the machines that are down, and to
// wipe one that has been removed so that it can join again.
func (w *world) heal() {
	w.tracef("healing")
	w.weather, w.filter, w.unanswering = weather{}, nil, nil
	w.reconnect()
	for _, m := range w.machines {
		m.stalled, m.doom, m.failIn = [workers]bool{}, nil, 0
		m.makeRoom()
		if m.proc != nil {
			m.proc.resume(false)
		}
		m.start()
	}
	w.replaceRemoved()
}

func (w *world) replaceRemoved() {
	for _, m := range w.machines {
		if retired, _ := errors.AsType[*node.Retired](m.retired); retired != nil && retired.Removed {
			m.wipe()
			m.join()
		}
	}
}
