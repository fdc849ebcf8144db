package clustersim

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/cluster/format"
	"github.com/weirmq/weir/internal/cluster/node"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

const (
	dataDir   = "/data"
	secret    = "secret"
	firstDate = 1_800_000_000_000
	roomyDisk = 1 << 50
)

// A machine is a disk and a clock, and the process that may be running on them.
type machine struct {
	w    *world
	name string
	id   uint64 // 0 until it has been admitted
	disk *simfs.FS
	proc *process       // nil while it is down
	said map[string]int // counts its log's messages, and the reasons for which its leaderships ended

	skew    time.Duration // of its date
	full    bool          // its disk has a limit
	stalled [workers]bool
	cutFrom map[*machine]bool // the machines whose messages do not reach it
	doom    *doom
	failIn  int // counts down the disk operations to one that fails

	mayRetire bool  // it is no failure if its node stops for good
	retired   error // why it has
	joining   bool
}

func (w *world) addMachine() *machine {
	m := &machine{w: w, name: string(rune('a' + len(w.machines))), disk: simfs.New(), said: map[string]int{}, cutFrom: map[*machine]bool{}}
	w.machines = append(w.machines, m)
	return m
}

// Wall implements commitlog.Clock.
func (m *machine) Wall() int64 { return firstDate + (m.w.now + m.skew).Milliseconds() }

// Mono implements commitlog.Clock.
func (m *machine) Mono() time.Duration { return m.w.now }

func (m *machine) member() format.Member { return format.Member{Name: m.name, Peer: m.name + ":7422"} }

func (m *machine) config() broker.Config {
	return broker.Config{Dir: dataDir, FS: m.disk, Logger: slog.New(logbook{m}), Clock: m, Limits: m.w.limits, InOrder: true}
}

// offline opens the storage of a machine that is down, as a command would.
func (m *machine) offline(use func(*broker.Storage) error) error {
	storage, err := broker.OpenNode(m.config())
	if err != nil {
		return err
	}
	return errors.Join(use(storage), storage.CloseNode())
}

// found makes the machine the only node of a new cluster, and starts it.
func (m *machine) found() {
	m.w.must(m.offline(func(storage *broker.Storage) error {
		return node.Found(storage, m.member(), secret, slog.New(logbook{m}))
	}))
	m.id = 1
	m.w.byID = map[uint64]*machine{m.id: m}
	m.start()
}

// join asks the leader to admit the machine until one does, and then starts it.
func (m *machine) join() {
	if m.joining {
		return
	}
	w, self := m.w, m.member()
	self.Attempt, m.joining = fmt.Sprint(w.rand.Uint64()), true
	w.repeat(60*ms, func() bool {
		s := w.anySession()
		if s == nil || s.p.paused || m.full || !connected(m, s.p.machine) {
			return true
		}
		id, err := s.p.Admit(self, secret)
		s.p.settle()
		if err != nil {
			return true
		}
		w.must(m.offline(func(storage *broker.Storage) error { return node.Enlist(storage, s.p.Members().Members) }))
		m.id, w.byID[id], m.joining = id, m, false
		m.start()
		return false
	})
}

// wipe gives the machine an empty disk.
func (m *machine) wipe() {
	m.kill()
	m.disk, m.id, m.retired, m.full = simfs.New(), 0, nil, false
}

// setJournalAside is what a node does with a damaged journal before it joins again. It keeps its segments.
func (m *machine) setJournalAside() {
	m.kill()
	m.makeRoom()
	m.w.must(datadir.SetJournalAside(m.disk, dataDir))
	m.id, m.retired = 0, nil
}

// start starts a process, if the machine is a member and has none.
func (m *machine) start() {
	if m.proc != nil || m.id == 0 || m.retired != nil {
		return
	}
	m.w.tracef("%s starts as node %d", m.name, m.id)
	p := &process{machine: m, working: recovering}
	m.proc = p
	m.disk.Intercept(p.beforeDiskOp)
	m.watchForDoom()
	cfg := m.config()
	storage, err := broker.OpenNode(cfg)
	if err == nil {
		p.Node, err = node.Open(node.Config{ID: m.id, Storage: storage, Logger: cfg.Logger, Send: p.send})
	}
	p.working = idle
	switch {
	case p.dead:
	case err != nil:
		m.exit(err)
	default:
		p.begin()
	}
}

// exit ends a process that has stopped by itself. Only a full or failing disk, or a retirement, excuses that.
func (m *machine) exit(cause error) {
	m.w.tracef("%s exits: %v", m.name, cause)
	excused := m.full || m.proc.metFailure
	m.kill()
	_, retired := errors.AsType[*node.Retired](cause)
	switch {
	case m.mayRetire && (retired || errors.Is(cause, node.ErrJournalDamaged)):
		m.retired = cause
	case excused && !retired && !errors.Is(cause, node.ErrJournalDamaged):
		m.w.after(time.Second, m.start)
	default:
		m.w.failf("%s stopped: %v", m.name, cause)
	}
}

func (m *machine) kill() { m.die(m.disk.Kill()) }

// cutPower keeps a random part of what was not synced, and sometimes none of it.
func (m *machine) cutPower() { m.die(m.w.afterPowerCut(m.disk)) }

func (w *world) afterPowerCut(disk *simfs.FS) *simfs.FS {
	return disk.PowerCut(pick(w, 0, w.rand.Uint64(), w.rand.Uint64()))
}

// die ends the process, and leaves the machine with a disk. If the process is in the middle of a
// call, that call runs on with the old disk, and nothing that it does is seen.
func (m *machine) die(left *simfs.FS) {
	if m.proc != nil {
		m.w.tracef("%s is down", m.name)
		m.proc.dead = true
	}
	m.proc, m.disk = nil, left
}

// A doom is a crash that comes in the middle of a worker's call.
type doom struct {
	in      worker
	changes int // how many more changes the worker makes to the disk
	power   bool
	then    func()
}

func (m *machine) crashIn(d doom) {
	m.doom = &d
	m.watchForDoom()
}

func (m *machine) watchForDoom() {
	p := m.proc
	if p == nil || m.doom == nil {
		return
	}
	m.disk.Observe(func(_ simfs.Op, after *simfs.FS) {
		d := m.doom
		if p.dead || d == nil || d.in != p.working {
			return
		}
		d.changes--
		if d.changes > 0 {
			return
		}
		if d.power {
			after = m.w.afterPowerCut(after)
		}
		m.doom = nil
		m.die(after)
		m.w.after(0, d.then)
	})
}

// fill leaves the disk only so much room.
func (m *machine) fill(room int64) {
	m.full = true
	m.disk.SetCapacity(m.disk.Used() + room)
}

func (m *machine) makeRoom() {
	m.full = false
	m.disk.SetCapacity(roomyDisk)
}

// others lists every machine but these.
func (w *world) others(but ...*machine) []*machine {
	return slices.DeleteFunc(slices.Clone(w.machines), func(m *machine) bool { return slices.Contains(but, m) })
}
