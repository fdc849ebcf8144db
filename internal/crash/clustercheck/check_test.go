package clustercheck

import (
	"fmt"
	"slices"
	"testing"
)

var (
	orders = Partition{Topic: "orders"}
	ring   = Partition{Topic: "ring"}
	first  = Partition{Topic: "again", Life: 1}
	second = Partition{Topic: "again", Life: 2}
)

func ok(call, ret int64) Op { return Op{call, ret, OK} }

// sound has a little of everything that is allowed.
func sound() History {
	h := History{
		Produces: []Produce{
			{Op: ok(10, 20), Value: "a", Partition: orders, Offset: 0, Stream: "s"},
			{Op: ok(11, 21), Value: "b", Partition: orders, Offset: 1, Stream: "s"},
			{Op: Op{Call: 30}, Value: "unknown and stored", Partition: orders},
			{Op: Op{Call: 31}, Value: "unknown and not stored", Partition: orders},
			{Op: Op{32, 33, Refused}, Value: "refused", Partition: orders},
			{Op: ok(34, 35), Value: "scheduled", Partition: orders, Offset: NoOffset, MayRepeat: true},
			{Op: ok(10, 11), Value: "dropped", Partition: ring, Offset: 0},
			{Op: ok(12, 13), Value: "kept", Partition: ring, Offset: 1},
			{Op: ok(3, 4), Value: "deleted", Partition: first, Offset: 0},
		},
		Seen:        []Record{{orders, 0, "a"}, {orders, 0, "a"}, {orders, 2, "unknown and stored"}, {ring, 0, "dropped"}},
		Ends:        []EndRead{{Span{12, 13}, orders, 1}, {Span{40, 41}, orders, 2}, {Span{50, 51}, orders, 5}},
		OutOfRanges: []OutOfRange{{Span{22, 23}, orders, 3}, {Span{22, 23}, ring, 0}},
		Commits:     []Commit{{ok(22, 23), "g", orders, 1}, {Op{Call: 24}, "g", orders, 2}, {Op{25, 26, Refused}, "g", orders, 9}},
		CommitReads: []CommitRead{{Span{1, 2}, "g", orders, NoOffset}, {Span{30, 31}, "g", orders, 1}, {Span{40, 41}, "g", orders, 2}},
		Topics: []TopicOp{
			{Op: ok(1, 2), Action: Create, Topic: "again", Life: 1},
			{Op: ok(5, 6), Action: Delete, Topic: "again"},
			{Op: Op{Call: 7}, Action: Create, Topic: "again", Life: 2},
			{Op: ok(8, 9), Action: Lookup, Topic: "again"},
		},
		Capacities: map[string]int64{"ring": 1},
	}
	for _, name := range []string{"n1", "n2", "n3"} {
		h.Replicas = append(h.Replicas, Replica{name, map[Partition]Contents{
			orders: {0, 5, []string{"a", "b", "unknown and stored", "scheduled", "scheduled"}},
			ring:   {1, 2, []string{"kept"}},
			second: {},
		}})
	}
	return h
}

func (h *History) setEverywhere(p Partition, start int64, values ...string) {
	for _, r := range h.Replicas {
		r.Partitions[p] = Contents{start, start + int64(len(values)), values}
	}
}

func (h *History) appendEverywhere(value string) {
	h.setEverywhere(orders, 0, append(slices.Clone(h.Replicas[0].Partitions[orders].Values), value)...)
}

func (h *History) removeEverywhere(p Partition) {
	for _, r := range h.Replicas {
		delete(r.Partitions, p)
	}
}

func TestASoundHistoryPasses(t *testing.T) {
	result := Check(sound())
	if err := result.Err(); err != nil {
		t.Fatal(err)
	}
	if result.Acknowledged != 6 || result.Unknown != 2 || result.Refused != 1 || result.Operations == 0 {
		t.Errorf("wrong counts: %+v", result)
	}
}

func TestEachViolationIsCaught(t *testing.T) {
	for _, test := range []struct {
		name string
		want Rule
		harm func(*History)
	}{
		{"an acknowledged record is missing", Lost, func(h *History) { h.setEverywhere(ring, 1) }},
		{"it is missing on one replica", Lost, func(h *History) { h.Replicas[2].Partitions[ring] = Contents{Start: 1, End: 1} }},
		{"a consumed record is missing", Lost, func(h *History) { h.Seen = append(h.Seen, Record{orders, 5, "unknown and not stored"}) }},
		{"a scheduled record never arrives", Lost, func(h *History) { h.setEverywhere(orders, 0, "a", "b", "unknown and stored") }},
		{"a topic vanishes", Lost, func(h *History) { h.removeEverywhere(ring) }},
		{"a record is acknowledged in a deleted topic", Lost, func(h *History) { h.Produces[8].Op = ok(20, 21) }},
		{"a consumer saw another value", TwoValues, func(h *History) { h.Seen[3].Value = "kept" }},
		{"two records are acknowledged at one offset", TwoValues, func(h *History) { h.Produces[7].Offset = 0 }},
		{"a refused record is stored", RefusedStored, func(h *History) { h.appendEverywhere("refused") }},
		{"a retry is stored again", StoredTwice, func(h *History) { h.appendEverywhere("b") }},
		{"nobody sent a record", Invented, func(h *History) { h.appendEverywhere("noise") }},
		{"a record is in the wrong topic", Invented, func(h *History) { h.appendEverywhere("kept") }},
		{"a stream is reordered", Reordered, func(h *History) { h.Produces[0], h.Produces[1] = h.Produces[1], h.Produces[0] }},
		{"a ring drops too much", WrongStart, func(h *History) { h.setEverywhere(ring, 2) }},
		{"a start moves unasked", WrongStart, func(h *History) { h.Capacities = nil }},
		{"a purge is undone", WrongStart, func(h *History) { h.Purges = []Purge{{OK, orders, 1}} }},
		{"a replica has another value", ReplicasDiffer, func(h *History) { h.Replicas[1].Partitions[ring].Values[0] = "x" }},
		{"a replica has another start", ReplicasDiffer, func(h *History) { h.Replicas[1].Partitions[ring] = Contents{0, 2, []string{"dropped", "kept"}} }},
		{"a replica keeps a deleted topic", ReplicasDiffer, func(h *History) { h.Replicas[1].Partitions[first] = Contents{} }},
		{"a replica lacks a topic", ReplicasDiffer, func(h *History) { delete(h.Replicas[1].Partitions, second) }},
		{"a replica has a gap", ReplicasDiffer, func(h *History) { h.Replicas[1].Partitions[ring] = Contents{Start: 1, End: 2} }},
		{"an end is stale", NotLinearizable, func(h *History) { h.Ends[1].End = 1 }},
		{"an end goes back", NotLinearizable, func(h *History) { h.Ends = append(h.Ends, EndRead{Span{60, 61}, orders, 4}) }},
		{"an end counts a record not yet sent", NotLinearizable, func(h *History) { h.Ends[0].End = 3 }},
		{"an end is past the replicas' end", NotLinearizable, func(h *History) { h.Ends[2].End = 6 }},
		{"out_of_range is false", NotLinearizable, func(h *History) { h.OutOfRanges[0].Offset = 2 }},
		{"a confirmed commit is lost", NotLinearizable, func(h *History) { h.CommitReads[1].Offset = NoOffset }},
		{"a commit that was read is lost", NotLinearizable, func(h *History) { h.CommitReads = append(h.CommitReads, CommitRead{Span{50, 51}, "g", orders, 1}) }},
		{"a refused commit is read", NotLinearizable, func(h *History) { h.CommitReads[2].Offset = 9 }},
		{"a deleted topic is found", NotLinearizable, func(h *History) { h.Topics[3].Found, h.Topics[3].Life = true, 1 }},
		{"a topic is not found", NotLinearizable, func(h *History) { h.Topics[3].Op = ok(3, 4) }},
		{"a topic is made twice", NotLinearizable, func(h *History) { h.Topics[2].Op = ok(3, 4) }},
		{"a confirmed topic is gone", NotLinearizable, func(h *History) {
			h.Topics[2].Op = ok(10, 11)
			h.removeEverywhere(second)
		}},
		{"the search runs out of steps", Undecided, func(h *History) { h.MaxSteps = 2 }},
		{"a value is sent twice", BadHistory, func(h *History) { h.Produces[3].Value = "refused" }},
		{"an answer precedes its request", BadHistory, func(h *History) { h.Ends[0].Return = 0 }},
		{"there is no replica", BadHistory, func(h *History) { h.Replicas = nil }},
	} {
		t.Run(test.name, func(t *testing.T) {
			h := sound()
			test.harm(&h)
			result := Check(h)
			if result.Counts[test.want] == 0 || result.Err() == nil {
				t.Errorf("want %q, got: %v", test.want, result.Err())
			}
		})
	}
}

func TestClientsAreJudgedWithoutReplicas(t *testing.T) {
	h := sound()
	h.Topics[2].Op = ok(10, 11)
	h.Replicas = nil
	if err := CheckClients(h).Err(); err != nil {
		t.Fatal(err)
	}
	h.Produces[7].Offset = 0
	if result := CheckClients(h); result.Counts[TwoValues] == 0 {
		t.Errorf("want %q, got: %v", TwoValues, result.Err())
	}
}

func TestAPurgeOfUnknownOutcomeMayMoveTheStartOrNot(t *testing.T) {
	h := sound()
	h.Capacities = nil
	h.Purges = []Purge{{Unknown, ring, 1}, {Unknown, orders, 2}}
	if err := Check(h).Err(); err != nil {
		t.Error(err)
	}
}

// A search is longest when it must show that no order exists.
func TestManyUnknownOutcomesAreStillDecided(t *testing.T) {
	const n = 60
	var h History
	var values []string
	for i := range int64(n) {
		values = append(values, fmt.Sprint(i))
		h.Produces = append(h.Produces, Produce{Op: Op{Call: n - i}, Value: values[i], Partition: orders})
		h.Commits = append(h.Commits, Commit{Op{Call: i}, "g", orders, i})
		h.CommitReads = append(h.CommitReads, CommitRead{Span{100 + 2*i, 101 + 2*i}, "g", orders, i})
		h.Topics = append(h.Topics,
			TopicOp{Op: Op{Call: i}, Action: Create, Topic: "again", Life: uint64(i + 1)},
			TopicOp{Op: Op{Call: i}, Action: Delete, Topic: "again"})
	}
	h.Replicas = []Replica{{"n1", map[Partition]Contents{orders: {0, n, values}}}}
	if err := Check(h).Err(); err != nil {
		t.Fatal(err)
	}

	h.Ends = []EndRead{{Span{500, 501}, orders, n}, {Span{502, 503}, orders, n - 1}}
	h.CommitReads = append(h.CommitReads, CommitRead{Span{500, 501}, "g", orders, 0})
	h.Topics = append(h.Topics, TopicOp{Op: ok(500, 501), Action: Lookup, Topic: "again", Found: true, Life: 999})
	if result := Check(h); result.Counts[NotLinearizable] != 3 {
		t.Errorf("want three objects that are not linearizable, got: %v", result.Err())
	}
}
