package group

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"
)

var topicNames = []string{"a", "b", "c"}

// A world is a group with members on the far side of a slow network. It sees the
// group only through its API.
type world struct {
	t   *testing.T
	rng *rand.Rand
	g   *Group
	now Time

	sizes       map[string]int32
	clients     map[MemberID]*client
	lastID      MemberID
	late        []func()        // messages on their way, which arrive in any order
	live, ended map[uint64]bool // grants, by ID
	history     []Decisions
}

type client struct {
	spec    Spec
	heard   Time
	grants  []Grant            // as the group last had them
	working map[Partition]bool // heard of, and not yet released
	due     map[Partition]Time
}

func newWorld(t *testing.T, seed uint64) *world {
	return &world{
		t: t, rng: rand.New(rand.NewPCG(seed, 0)), g: New(),
		sizes: map[string]int32{}, clients: map[MemberID]*client{}, ended: map[uint64]bool{},
	}
}

func TestRandomHistories(t *testing.T) {
	for seed := range uint64(150) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			w := newWorld(t, seed)
			for range 4 {
				w.run(80)
				w.settle()
				w.checkBalance()
			}
		})
	}
}

func TestSameEventsSameDecisions(t *testing.T) {
	for seed := range uint64(20) {
		a, b := newWorld(t, seed), newWorld(t, seed)
		a.run(300)
		b.run(300)
		if !reflect.DeepEqual(a.history, b.history) || !reflect.DeepEqual(a.clients, b.clients) {
			t.Fatalf("seed %d: two runs differ", seed)
		}
	}
}

func (w *world) run(steps int) {
	for range steps {
		topic := topicNames[w.rng.IntN(len(topicNames))]
		id := w.lastID // often gone, which is a case too
		if ids := w.g.Members(); len(ids) > 0 && w.rng.IntN(10) > 0 {
			id = ids[w.rng.IntN(len(ids))]
		}
		switch n := w.rng.IntN(100); {
		case n < 12:
			w.lastID++
			w.join(w.lastID)
		case n < 16:
			w.join(id)
		case n < 20:
			delete(w.clients, id)
			w.check(w.g.Leave(w.now, id))
		case n < 27:
			w.resize(topic, w.sizes[topic]+w.rng.Int32N(6))
		case n < 28:
			w.resize(topic, 0)
		case n < 34:
			w.seek(Partition{topic, w.rng.Int32N(w.sizes[topic]+2) - 1})
		case n < 42:
			w.tick(time.Duration(w.rng.IntN(3000)) * time.Millisecond)
		case n < 70:
			w.tell(id, w.rng.IntN(8) == 0)
		default:
			w.deliver()
		}
	}
}

func (w *world) join(id MemberID) {
	c := w.clients[id]
	if c == nil {
		c = &client{working: map[Partition]bool{}, due: map[Partition]Time{}}
		w.clients[id] = c
	}
	choices := [][]string{{"a", "b", "c"}, {"a", "b", "c"}, {"a", "b"}, {"b", "c"}, {"c"}, nil}
	c.spec = Spec{choices[w.rng.IntN(len(choices))], 9 * time.Second, time.Duration(2+w.rng.IntN(9)) * time.Second}
	c.heard = w.now
	w.check(w.g.Join(w.now, id, c.spec))
}

func (w *world) resize(topic string, n int32) {
	w.sizes[topic] = n
	for _, c := range w.clients {
		for p := range c.working {
			if p.Index >= w.sizes[p.Topic] {
				delete(c.working, p)
			}
		}
	}
	w.check(w.g.SetTopic(w.now, topic, n))
}

func (w *world) seek(p Partition) {
	for _, c := range w.clients {
		for _, grant := range c.grants {
			if grant.Partition == p {
				w.ended[grant.ID] = true
			}
		}
	}
	w.check(w.g.Void(w.now, p))
}

func (w *world) tick(elapsed Time) {
	w.now += elapsed
	var want []MemberID
	for _, id := range w.g.Members() {
		if w.clients[id].deadline() <= w.now {
			want = append(want, id)
			delete(w.clients, id)
		}
	}
	d := w.g.Tick(w.now)
	if !slices.EqualFunc(d.Dropped, want, func(d Drop, id MemberID) bool { return d.Member == id }) {
		w.t.Fatalf("dropped %v, want %v", d.Dropped, want)
	}
	w.check(d)
}

func (c *client) deadline() Time {
	at := c.heard + c.spec.Session
	for _, due := range c.due {
		at = min(at, due)
	}
	return at
}

// tell sends a member its grants. It answers, some time later, with a heartbeat
// and its releases: of all its grants if it is eager.
func (w *world) tell(id MemberID, eager bool) {
	for _, grant := range w.g.Collect(id) {
		w.clients[id].working[grant.Partition] = true
		if grant.Revoked || eager {
			w.late = append(w.late, func() { w.release(id, grant) })
		}
	}
	w.late = append(w.late, func() {
		c := w.clients[id]
		if w.g.Heartbeat(w.now, id) != (c != nil) {
			w.t.Fatalf("wrong answer to the heartbeat of %d", id)
		}
		if c != nil {
			c.heard = w.now
		}
	})
}

func (w *world) release(id MemberID, grant Grant) {
	if w.g.Holds(id, grant.Partition, grant.ID) == w.ended[grant.ID] {
		w.t.Fatalf("the fence is wrong about %v, which has ended: %v", grant, w.ended[grant.ID])
	}
	if !w.ended[grant.ID] {
		w.ended[grant.ID] = true
		delete(w.clients[id].working, grant.Partition)
		delete(w.clients[id].due, grant.Partition)
	}
	w.check(w.g.Release(w.now, id, grant))
}

func (w *world) deliver() {
	if len(w.late) > 0 {
		i := w.rng.IntN(len(w.late))
		message := w.late[i]
		w.late = slices.Delete(w.late, i, i+1)
		message()
	}
}

// settle lets every member hear and answer once, which must be enough.
func (w *world) settle() {
	for _, id := range w.g.Members() {
		w.tell(id, false)
	}
	for len(w.late) > 0 {
		w.deliver()
	}
}

// check runs after every event.
func (w *world) check(d Decisions) {
	w.history = append(w.history, d)
	ids := w.g.Members()
	if len(ids) != len(w.clients) {
		w.t.Fatalf("members %v, want %d", ids, len(w.clients))
	}
	var changed []MemberID
	var deadlines []Time
	owners, live := map[Partition]MemberID{}, map[uint64]bool{}
	for _, id := range ids {
		c, grants := w.clients[id], w.g.Grants(id)
		for _, grant := range grants {
			if other, taken := owners[grant.Partition]; taken {
				w.t.Fatalf("%v has two owners, %d and %d", grant.Partition, other, id)
			}
			if grant.ID == 0 || live[grant.ID] || w.ended[grant.ID] {
				w.t.Fatalf("the number of %v is not its own", grant)
			}
			owners[grant.Partition], live[grant.ID] = id, true
		}
		if !slices.Equal(grants, c.grants) {
			changed = append(changed, id)
		}
		w.follow(c, grants)
		for p := range c.working {
			if owners[p] != id {
				w.t.Fatalf("%v was taken from %d, which is still working on it", p, id)
			}
		}
		deadlines = append(deadlines, c.deadline())
	}
	for id := range w.live {
		w.ended[id] = !live[id]
	}
	w.live = live
	if !slices.Equal(d.Changed, changed) {
		w.t.Fatalf("Changed is %v, want %v", d.Changed, changed)
	}
	if at, ok := w.g.Deadline(); ok != (len(ids) > 0) || ok && at != slices.Min(deadlines) {
		w.t.Fatalf("Deadline is %v, %v; want the first of %v", at, ok, deadlines)
	}
	w.checkOwned(owners)
}

// follow notes a client's new grants, and when each revoked one falls due.
func (w *world) follow(c *client, grants []Grant) {
	due := map[Partition]Time{}
	for _, grant := range grants {
		at, before := c.due[grant.Partition]
		switch {
		case before && !grant.Revoked:
			w.t.Fatalf("the revocation of %v was withdrawn", grant)
		case before:
			due[grant.Partition] = at
		case grant.Revoked:
			due[grant.Partition] = w.now + c.spec.ReleaseTimeout
		case !slices.Contains(c.spec.Topics, grant.Partition.Topic):
			w.t.Fatalf("%v belongs to a member that wants only %v", grant, c.spec.Topics)
		}
	}
	c.grants, c.due = grants, due
}

// checkOwned checks that no wanted partition is ever without an owner.
func (w *world) checkOwned(owners map[Partition]MemberID) {
	for p := range owners {
		if p.Index >= w.sizes[p.Topic] {
			w.t.Fatalf("%v has an owner but does not exist", p)
		}
	}
	for _, c := range w.clients {
		for _, topic := range c.spec.Topics {
			for i := range w.sizes[topic] {
				if _, ok := owners[Partition{topic, i}]; !ok {
					w.t.Fatalf("%s/%d has no owner", topic, i)
				}
			}
		}
	}
}

// checkBalance checks that nobody has a partition that a subscriber with two
// fewer could take, which covers members with the same topics.
func (w *world) checkBalance() {
	for _, a := range w.clients {
		for _, grant := range a.grants {
			if grant.Revoked {
				w.t.Fatalf("%v is revoked in a settled group", grant)
			}
			for _, b := range w.clients {
				if len(a.grants) > len(b.grants)+1 && slices.Contains(b.spec.Topics, grant.Partition.Topic) {
					w.t.Fatalf("%v could go from a load of %d to one of %d", grant, len(a.grants), len(b.grants))
				}
			}
		}
	}
}
