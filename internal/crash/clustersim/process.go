package clustersim

import (
	"cmp"
	"errors"
	"strings"
	"syscall"
	"time"

	"github.com/weirmq/weir/internal/cluster/node"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// A worker stands for one of the goroutines that package cluster gives a node.
type worker int

const (
	idle worker = iota
	writer
	applier
	saver
	mender
	janitor
	recovering // the process is starting
	workers
)

var workerNames = [workers]string{writer: "write", applier: "apply", saver: "save", mender: "mend", janitor: "upkeep", recovering: "start"}

// A process is one run of a node, from a start to a crash.
type process struct {
	*node.Node
	*machine
	session    *session // of its leadership, if it has one
	dead       bool
	metFailure bool // one of its disk operations has been failed

	paused            bool
	backlog, requests []func() // what has come during the pause: from clients, and all else

	working     worker // the innermost call that is under way
	awake, busy [workers]bool
}

func (p *process) begin() {
	p.observe()
	p.every(node.TickEvery+p.w.between(-2*ms, 2*ms), p.Tick)
	p.every(250*ms, func() {
		p.observe()
		p.wake(saver)
		p.wake(mender)
	})
	p.every(commitlog.UpkeepEvery, func() { p.wake(janitor) })
	p.settle()
}

// every calls do at a fixed period. Like a ticker, it does not make up for a pause.
func (p *process) every(period time.Duration, do func()) {
	var next func()
	next = func() {
		p.later(period, next)
		do()
	}
	p.later(p.w.between(0, period), next)
}

// later runs do after a delay, unless the process has died by then.
func (p *process) later(d time.Duration, do func()) {
	p.w.after(d, func() { p.run(&p.backlog, do) })
}

// run runs do now, or keeps it in a backlog if the process is paused.
func (p *process) run(backlog *[]func(), do func()) {
	switch {
	case p.dead:
	case p.paused:
		*backlog = append(*backlog, do)
	default:
		do()
		p.settle()
	}
}

// resume ends a pause. The clients' requests may be served before or after the peers' messages.
func (p *process) resume(clientsFirst bool) {
	first, second := p.backlog, p.requests
	if clientsFirst {
		first, second = second, first
	}
	p.paused, p.backlog, p.requests = false, nil, nil
	for _, do := range append(first, second...) {
		p.later(0, do)
	}
}

// settle does what the node has asked for. Call it after each call of the node.
func (p *process) settle() {
	if p.dead {
		return
	}
	if err := cmp.Or(p.Err(), p.Storage.Err()); err != nil {
		p.exit(err)
		return
	}
	if s := p.session; s != nil && s.Context().Err() != nil && !s.closing {
		s.closing = true
		p.later(p.w.between(0, 20*ms), func() {
			p.session = nil
			s.Release()
		})
	}
	if l := p.TakeLeadership(); l != nil {
		p.session = newSession(p, l)
	}
	for k, due := range [...]chan struct{}{writer: p.WriteDue, applier: p.ApplyDue, saver: p.SaveDue, mender: p.MendDue} {
		select {
		case <-due:
			p.wake(worker(k))
		default:
		}
	}
}

func (p *process) observe() {
	spare, err := p.Storage.Spare()
	p.w.must(err)
	p.Observe(node.Surroundings{Address: p.name + ":7420", Spare: spare, Exhausted: p.Storage.IsExhausted()})
}

// wake has a worker called soon.
func (p *process) wake(k worker) {
	delay := p.w.between(0, 2*ms)
	if p.w.chance(p.w.weather.slowWorkers) {
		delay = p.w.between(0, 150*ms)
	}
	p.wakeAfter(k, delay)
}

func (p *process) wakeAfter(k worker, delay time.Duration) {
	if p.awake[k] {
		return
	}
	p.awake[k] = true
	p.later(delay, func() {
		p.awake[k] = false
		if p.mustWait(k) {
			p.wakeAfter(k, 20*ms)
			return
		}
		p.as(k, func() { p.work(k) })
	})
}

// as runs do as a worker.
func (p *process) as(k worker, do func()) {
	outer := p.working
	p.working, p.busy[k] = k, true
	do()
	p.working, p.busy[k] = outer, false
}

// wait lets the world go on in the middle of a worker's call.
func (p *process) wait(d time.Duration) {
	waiting := p.working
	p.working = idle
	p.w.runFor(d)
	p.working = waiting
}

// stop saves what a clean stop saves, and ends the process. What fails is replayed at the next start.
func (p *process) stop() {
	err := p.SaveNow()
	_, writeErr := p.Write()
	p.Stop(node.ErrStopped)
	p.Apply()
	err = errors.Join(err, writeErr, p.Storage.CloseNode())
	if err != nil && !p.full && !p.metFailure {
		p.w.failf("%s did not stop cleanly: %v", p.name, err)
	}
	p.kill()
}

// mustWait reports whether a worker is stalled, or might need a lock that a waiting worker holds.
func (p *process) mustWait(k worker) bool {
	switch {
	case p.stalled[k] || p.busy[k]:
		return true
	case p.busy[writer] && (k == saver || k == janitor):
		return true
	}
	return p.busy[mender] && (k == applier || k == janitor) && len(p.Storage.Damage()) > 0
}

func (p *process) work(k worker) {
	var again bool
	var err error
	switch k {
	case writer:
		p.Propose()
		again, err = p.Write()
	case applier:
		again = p.Apply()
	case saver:
		err = p.Save()
	case mender:
		err = p.Mend(p.ask)
	case janitor:
		p.Storage.Upkeep()
		p.Storage.Maintain()
		p.Storage.Compress()
	}
	if err != nil {
		p.w.tracef("%s could not %s: %v", p.name, workerNames[k], err)
	}
	switch {
	case again && err != nil:
		p.wakeAfter(k, 100*ms)
	case again:
		p.wake(k)
	}
}

var journalDir = datadir.JournalPath(dataDir)

// beforeDiskOp notes an operation. An fsync of the journal may take time, in which the world goes on.
func (p *process) beforeDiskOp(op simfs.Op) error {
	if p.dead {
		return nil
	}
	w := p.w
	w.note([]byte(string(op.Kind) + op.Path))
	if p.failIn > 0 && p.working != idle {
		p.failIn--
		if p.failIn == 0 {
			w.tracef("%s fails %v", p.name, op)
			w.counts["fault failed_disk_operation"]++
			p.metFailure = true
			return syscall.EIO
		}
	}
	switch {
	case op.Kind == simfs.Sync && p.working == writer && strings.HasPrefix(op.Path, journalDir) && w.chance(w.weather.slowSyncs):
		p.wait(w.between(0, 10*ms))
	case (op.Kind == simfs.Remove || op.Kind == simfs.Rename) && strings.HasSuffix(op.Path, commitlog.JournalSuffix):
		w.counts["journal_files_dropped"]++
	case op.Kind == simfs.Rename && strings.Contains(op.Path, commitlog.CompressedSuffix):
		w.counts["segments_compressed"]++
	}
	return nil
}
