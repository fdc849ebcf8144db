package clustercheck

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// A Rule is a way in which a run can fail.
type Rule string

// The rules.
const (
	Lost            Rule = "lost"             // a record that was acknowledged or seen is not on a replica
	TwoValues       Rule = "two values"       // an offset has shown two values
	RefusedStored   Rule = "refused stored"   // a record was refused, and is stored
	StoredTwice     Rule = "stored twice"     // a record has two places, and its producer promised one
	Invented        Rule = "invented"         // a record is in a topic to which nobody sent it
	Reordered       Rule = "out of order"     // a stream's records are not in the order of their sending
	WrongStart      Rule = "wrong start"      // a start has moved too far, or a confirmed purge is undone
	ReplicasDiffer  Rule = "replicas differ"  // two replicas are not the same, or one has a gap
	NotLinearizable Rule = "not linearizable" // no order of an object's operations explains their answers
	Undecided       Rule = "undecided"        // the search for such an order ran out of steps
	BadHistory      Rule = "bad history"      // the caller's own record cannot be right
)

// maxExamples is how many violations of each rule are spelled out.
const maxExamples = 5

// A Violation is one breach of a rule.
type Violation struct {
	Rule   Rule
	Detail string
}

func (v Violation) String() string { return string(v.Rule) + ": " + v.Detail }

// A Result is the verdict on a history. A run that acknowledged nothing breaks no rule and
// proves nothing, so the caller should look at Acknowledged too.
type Result struct {
	Violations []Violation  // the first few of each rule
	Counts     map[Rule]int // of all the violations

	Acknowledged, Refused, Unknown int // produces, by outcome
	Operations                     int // given to Porcupine
}

// Err is nil if the history passed, and otherwise has a line for each of the Violations.
func (r Result) Err() error {
	var errs []error
	for _, v := range r.Violations {
		errs = append(errs, errors.New(v.String()))
	}
	return errors.Join(errs...)
}

// Check judges a history, and does not change it.
func Check(h History) Result {
	c := newChecker(h)
	if len(h.Replicas) == 0 {
		c.violate(BadHistory, "it has no replica")
		return c.result
	}
	c.checkReplicas()
	c.checkAnswers()
	c.checkNothingLost()
	return c.result
}

// CheckClients judges only what the clients were told, and ignores the replicas. It finds
// less than [Check], but can tell what went wrong in a run whose nodes never came to agree.
func CheckClients(h History) Result {
	h.Replicas = nil
	c := newChecker(h)
	c.checkAnswers()
	return c.result
}

func newChecker(h History) *checker {
	return &checker{
		History: h,
		result:  Result{Counts: map[Rule]int{}},
		sent:    map[string]Produce{},
		values:  map[place]sighting{},
		places:  map[string]place{},
	}
}

func (c *checker) checkAnswers() {
	c.indexProduces()
	c.checkSightings()
	c.checkStreams()
	c.checkEnds()
	c.checkCommits()
	c.checkTopics()
}

type checker struct {
	History
	result Result

	// indexProduces and checkSightings fill these.
	sent   map[string]Produce // by value
	values map[place]sighting // the first value that each offset showed
	places map[string]place   // the first place at which each sent value showed
}

func (c *checker) violate(rule Rule, format string, args ...any) {
	c.result.Counts[rule]++
	if c.result.Counts[rule] <= maxExamples {
		c.result.Violations = append(c.result.Violations, Violation{rule, fmt.Sprintf(format, args...)})
	}
}

// final is the replica that stands for all, once checkReplicas has compared them.
func (c *checker) final() map[Partition]Contents {
	if len(c.Replicas) == 0 {
		return nil
	}
	return c.Replicas[0].Partitions
}

func sortedPartitions[V any](m map[Partition]V) []Partition {
	return slices.SortedFunc(maps.Keys(m), Partition.compare)
}
