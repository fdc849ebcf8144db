package group

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func specFor(topics ...string) Spec { return Spec{topics, time.Minute, time.Minute} }

// obey plays members that release at once, one grant at a time, and a broker that
// sets its timer after every event. It returns the number of releases.
func obey(g *Group, d Decisions) (releases int) {
	for news := d.Changed; len(news) > 0; {
		var next []MemberID
		for _, id := range news {
			for _, grant := range g.Collect(id) {
				if grant.Revoked {
					releases++
					next = append(next, g.Release(0, id, grant).Changed...)
					g.Deadline()
				}
			}
		}
		slices.Sort(next)
		news = slices.Compact(next)
	}
	return releases
}

// fewestMoves is how many partitions must leave members with these loads for the
// total to be spread evenly: least when the largest keep the odd ones.
func fewestMoves(loads []int, total int) (moves int) {
	slices.Sort(loads)
	slices.Reverse(loads)
	for i, load := range loads {
		quota := total / len(loads)
		if i < total%len(loads) {
			quota++
		}
		moves += max(load-quota, 0)
	}
	return moves
}

func TestMovesAreFewest(t *testing.T) {
	for seed := range uint64(100) {
		rng, g := rand.New(rand.NewPCG(seed, 1)), New()
		sizes := map[string]int32{}
		for step := range 60 {
			var d Decisions
			switch ids, topic := g.Members(), topicNames[rng.IntN(3)]; rng.IntN(8) {
			case 0, 1, 2:
				d = g.Join(0, MemberID(step), specFor(topicNames...))
			case 3, 4:
				if len(ids) > 0 {
					d = g.Leave(0, ids[rng.IntN(len(ids))])
				}
			case 5, 6:
				sizes[topic] += rng.Int32N(12)
				d = g.SetTopic(0, topic, sizes[topic])
			default:
				sizes[topic] = 0
				d = g.SetTopic(0, topic, 0)
			}
			var loads []int // of partitions in use before the event
			for _, m := range g.members {
				load := 0
				for s := range m.owned {
					if s.told {
						load++
					}
				}
				loads = append(loads, load)
			}
			want := fewestMoves(loads, int(sizes["a"]+sizes["b"]+sizes["c"]))
			if got := obey(g, d); got != want {
				t.Fatalf("seed %d, step %d: %d partitions moved from loads %v, want %d", seed, step, got, loads, want)
			}
		}
	}
}

func TestBurstOfJoinsSettlesAndStaysStill(t *testing.T) {
	g := New()
	g.SetTopic(0, "orders", 1000)
	obey(g, g.Join(0, 0, specFor("orders")))
	for id := range MemberID(200) {
		g.Join(0, id, specFor("orders"))
	}
	if got := obey(g, Decisions{Changed: g.Members()}); got != 995 {
		t.Errorf("%d releases, want one for each partition that left the first member", got)
	}
	for id := range MemberID(200) {
		if n := len(g.Grants(id)); n != 5 {
			t.Errorf("member %d has %d partitions, want 5", id, n)
		}
		if d := g.Join(0, id, specFor("orders", "orders")); d.Rebalanced || len(d.Changed) > 0 {
			t.Errorf("the same subscription again led to %+v", d)
		}
	}
}

// With more topics than one move compares, the plan must be as even and as thrifty.
func TestManyTopicsLevelLikeAFew(t *testing.T) {
	g, names := New(), make([]string, 20*choices)
	for i := range names {
		names[i] = fmt.Sprint("topic-", i)
		g.SetTopic(0, names[i], 6)
	}
	obey(g, g.Join(0, 0, specFor(names...)))
	obey(g, g.Join(0, 1, specFor(names...)))
	held := map[string]int{}
	for _, grant := range g.Grants(1) {
		held[grant.Partition.Topic]++
	}
	for _, name := range names {
		if held[name] < 2 || held[name] > 4 {
			t.Fatalf("the second member has %d of the 6 partitions of %s", held[name], name)
		}
	}
	for id := MemberID(2); id < 6; id++ {
		g.Join(0, id, specFor(names...))
	}
	if got, want := obey(g, Decisions{Changed: g.Members()}), 4*len(names); got != want {
		t.Errorf("%d releases, want %d", got, want)
	}
}

// BenchmarkSecondMember is the rebalance that moves most. Its time should follow the partitions.
func BenchmarkSecondMember(b *testing.B) {
	for _, shape := range []struct{ topics, partitions int }{{1, 1000}, {1, 10_000}, {1000, 1}, {10_000, 1}} {
		b.Run(fmt.Sprintf("%dx%d", shape.topics, shape.partitions), func(b *testing.B) {
			names := make([]string, shape.topics)
			for i := range names {
				names[i] = fmt.Sprintf("topic-%05d", i)
			}
			for b.Loop() {
				g := New()
				for _, name := range names {
					g.SetTopic(0, name, int32(shape.partitions))
				}
				obey(g, g.Join(0, 1, specFor(names...)))
				obey(g, g.Join(0, 2, specFor(names...)))
			}
		})
	}
}

func TestNothingOutlivesItsMembersAndTopics(t *testing.T) {
	g := New()
	g.SetTopic(0, "orders", 3)
	g.Join(0, 1, specFor("orders", "never made"))
	g.Leave(0, 1)
	g.SetTopic(0, "orders", 0)
	if len(g.topics) != 0 || len(g.members) != 0 {
		t.Errorf("%d topics and %d members are left", len(g.topics), len(g.members))
	}
}

// BenchmarkJoins has 200 members join one after another over 1,000 partitions,
// each after all the releases that the one before it caused.
func BenchmarkJoins(b *testing.B) {
	for _, topics := range []int{1, 50, 1000} {
		b.Run(fmt.Sprint("topics=", topics), func(b *testing.B) {
			names := make([]string, topics)
			for i := range names {
				names[i] = fmt.Sprint("topic-", i)
			}
			for b.Loop() {
				g := New()
				for _, name := range names {
					g.SetTopic(0, name, int32(1000/topics))
				}
				for id := range MemberID(200) {
					obey(g, g.Join(0, id, specFor(names...)))
				}
			}
		})
	}
}
