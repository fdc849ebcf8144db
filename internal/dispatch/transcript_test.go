package dispatch

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/test/transcript"
)

func TestTranscripts(t *testing.T) {
	transcript.Check(t, func(t *testing.T, text string) string { return newPlayer(t).play(text) })
}

// A player has one topic of one partition. It writes a worker as a letter and a record as its offset.
type player struct {
	t      *testing.T
	g      *Group
	cfg    Config
	now    Time
	log    []Record         // the partition
	saved  Saved            // all the entries so far
	marked uint64           // the last Decisions.Finished
	leases map[string]Lease // the last that each worker had on each record, as in "A 3"
	out    strings.Builder
}

const theTopic = 1

func newPlayer(t *testing.T) *player {
	p := &player{t: t, cfg: Config{MaxPending: 100, DeliveryBytes: 1000, FirstLease: 1}, saved: Saved{}, leases: map[string]Lease{}}
	p.g = New(p.cfg)
	p.g.Begin(theTopic, []int64{0})
	return p
}

func (p *player) play(text string) string {
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "  ") {
			continue
		}
		p.out.WriteString(line)
		if command, ok := strings.CutPrefix(line, "> "); ok {
			words := strings.Fields(command)
			p.run(words[0], words[1:])
			p.decide()
		}
	}
	return p.out.String()
}

var outcomeKinds = map[string]OutcomeKind{"ack": Done, "fail": FailedOnce, "retry-after": FailedUntil, "permanent": FailedForGood, "outage": Outage, "give-back": GivenBack}

func (p *player) run(verb string, args []string) {
	g := p.g
	switch verb {
	case "records": // each word is a key, or - for none
		for _, key := range args {
			p.log = append(p.log, Record{Key: uint64(key[0] - '-'), Size: 100})
		}
	case "settings": // attempts, first backoff, longest backoff, and perhaps a dead-letter topic
		g.Configure(theTopic, Settings{uint32(p.number(args[0])), p.duration(args[1]), p.duration(args[2]), strings.Join(args[3:], "")})
	case "max-pending":
		p.cfg.MaxPending = p.number(args[0])
		g.cfg = p.cfg
	case "join": // worker, slots, batch
		p.join(args[0], WorkerSpec{Slots: p.number(args[1]), Batch: p.number(args[2])})
	case "borrow": // worker, batch, duration: one request for leases that run out by time
		p.join(args[0], WorkerSpec{Slots: 1, Batch: p.number(args[1]), Lease: p.duration(args[2])})
		p.decide()
		g.Retire(workerID(args[0]))
	case "leave":
		g.Leave(p.now, workerID(args[0]))
	case "kill":
		g.Lose(p.now, workerID(args[0]), "killed")
	case "extend":
		p.refuseUnless(g.Extend(p.now, p.leases[args[0]+" "+args[1]], p.duration(args[2])))
	case "at":
		p.now = p.duration(args[0])
		g.Tick(p.now)
	case "sync":
		g.Synced(p.marked, func(TopicID, int32) {})
	case "restart":
		p.cfg.FirstLease += 1000
		p.g, p.marked = Restore(p.now, p.cfg, p.saved), 0
	case "send-dead-letters":
		for _, letter := range g.DeadLetters(theTopic, 100) {
			p.say("%d is a dead letter after %d attempts: %s", letter.Offset, letter.Attempts, letter.Error)
			g.Sent(letter.Place)
		}
	case "retry":
		p.complain(g.Retry(p.now, p.place(args[0])))
	case "skip":
		p.complain(g.Skip(p.place(args[0])))
	case "seek":
		g.Seek(p.place(args[0]), 0)
	case "expire":
		g.Expire(p.place(args[0]))
	case "show":
		p.show()
	default:
		p.answer(verb, args)
	}
}

// join also asks for as much as the worker can run.
func (p *player) join(name string, spec WorkerSpec) {
	spec.Name = name
	p.g.Join(workerID(name), spec)
	p.g.Subscribe(workerID(name), theTopic)
	for range spec.Slots {
		p.g.Ask(workerID(name), spec.Batch)
	}
}

// answer reports the outcomes of one delivery, and asks for another.
func (p *player) answer(verb string, args []string) {
	kind, ok := outcomeKinds[verb]
	if !ok {
		p.t.Fatalf("unknown command %q", verb)
	}
	o := Outcome{Kind: kind, Error: verb}
	if kind == FailedUntil {
		o.Delay, args = p.duration(args[0]), args[1:]
	}
	for _, offset := range args[1:] {
		o.Lease = p.leases[args[0]+" "+offset]
		p.refuseUnless(p.g.Answer(p.now, o))
	}
	if w := p.g.workers[workerID(args[0])]; w != nil {
		p.g.Ask(w.id, w.Batch)
	}
}

// decide feeds the group as the broker would, and says what it decides.
func (p *player) decide() {
	next := p.g.Next(theTopic, 0)
	p.g.TakeUp(p.now, Place{theTopic, 0, next}, p.log[next:min(len(p.log), int(next)+p.g.Wanted(theTopic))])
	d := p.g.Decide(p.now)
	for _, e := range d.Entries {
		p.saved.Apply(e)
	}
	p.marked = max(p.marked, d.Finished)
	for _, r := range d.Revoked {
		p.say("%c is told that its lease on %d has ended", rune(r.Worker), r.Offset)
	}
	for _, delivery := range d.Deliveries {
		var words []string
		for _, a := range delivery.Attempts {
			p.leases[fmt.Sprintf("%c %d", rune(delivery.Worker), a.Offset)] = a.Lease
			words = append(words, fmt.Sprint(a.Offset))
			if a.Count > 1 {
				words = append(words, fmt.Sprintf("(attempt %d)", a.Count))
			}
		}
		p.say("%c gets %s", rune(delivery.Worker), strings.Join(words, " "))
	}
}

func (p *player) show() {
	at := p.g.Position(theTopic, 0)
	p.say("committed %d, lag %d, missed %d, %d taken up, %d behind their keys",
		at.Committed, int64(len(p.log))-at.Finished, at.Missed, p.g.Pending(), p.g.Counts(theTopic).HeldByKey)
	for _, place := range p.g.Tried(theTopic) {
		j, _ := p.g.View(place)
		state := map[State]string{Running: "running on " + j.Owner, Waiting: "waiting until " + j.Due.Round(100*time.Millisecond).String(), Failed: "failed"}[j.State]
		p.say("%d: %s; attempts %d", place.Offset, state, j.Attempts)
	}
}

func (p *player) refuseUnless(ok bool) {
	if !ok {
		p.say("refused: the lease has ended")
	}
}

func (p *player) complain(err error) {
	if err != nil {
		p.say("refused: %v", err)
	}
}

func (p *player) say(format string, args ...any) { fmt.Fprintf(&p.out, "  "+format+"\n", args...) }

func (p *player) place(word string) Place { return Place{theTopic, 0, int64(p.number(word))} }

func (p *player) number(word string) int {
	n, err := strconv.Atoi(word)
	if err != nil {
		p.t.Fatal(err)
	}
	return n
}

func (p *player) duration(word string) time.Duration {
	d, err := time.ParseDuration(word)
	if err != nil {
		p.t.Fatal(err)
	}
	return d
}

func workerID(name string) WorkerID { return WorkerID(name[0]) }
