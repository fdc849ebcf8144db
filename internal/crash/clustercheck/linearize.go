package clustercheck

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/anishathalye/porcupine"
)

// DefaultMaxSteps is about a second of searching. A sound history takes a few steps for each operation.
const DefaultMaxSteps = 2_000_000

// Times that are later than any in a history.
const (
	atTheEnd = math.MaxInt64 - 1 // when the replicas are read
	never    = math.MaxInt64     // an operation that is ordered here had no effect
)

// latest is the last time at which the request can have taken effect.
func (o Op) latest() int64 {
	if o.Outcome == Unknown {
		return never
	}
	return o.Return
}

// An operation is a request and its answer, on an object whose state is an S.
type operation[S comparable] struct {
	Span
	what string
	// step returns the state after the operation, and whether the answer fits the state before it.
	step func(S) (S, bool)
}

func (o operation[S]) String() string {
	switch o.Return {
	case atTheEnd:
		return o.what
	case never:
		return fmt.Sprintf("%s (from %d on)", o.what, o.Call)
	}
	return fmt.Sprintf("%s (%d to %d)", o.what, o.Call, o.Return)
}

// linearize asks Porcupine for an order of the operations that fits both their times and their answers.
func linearize[S comparable](c *checker, object string, initial S, ops []operation[S]) {
	c.result.Operations += len(ops)
	history := make([]porcupine.Operation, len(ops))
	for i, op := range ops {
		if op.Return < op.Call {
			c.violate(BadHistory, "%s: %v returns before its call", object, op)
			return
		}
		history[i] = porcupine.Operation{Input: i, Call: op.Call, Return: op.Return}
	}

	// Once the steps are used up every step fails, which ends the search at once. Unlike a
	// timeout, that gives the same verdict on a busy machine.
	maxSteps, steps := cmp.Or(c.MaxSteps, DefaultMaxSteps), 0
	fitted := make([]bool, len(ops))
	model := porcupine.Model{
		Init: func() any { return initial },
		Step: func(state, input, _ any) (bool, any) {
			steps++
			if steps > maxSteps {
				return false, state
			}
			i := input.(int)
			next, ok := ops[i].step(state.(S))
			fitted[i] = fitted[i] || ok
			return ok, next
		},
	}
	switch {
	case porcupine.CheckOperations(model, history):
	case steps > maxSteps:
		c.violate(Undecided, "%s: %d steps found no order for %d operations, nor showed that there is none", object, maxSteps, len(ops))
	default:
		c.violate(NotLinearizable, "%s: %s", object, describeImpasse(ops, fitted))
	}
}

// describeImpasse names the first operation that fitted no state, and those called just before it returned.
func describeImpasse[S comparable](ops []operation[S], fitted []bool) string {
	const shown = 6
	stuck := -1
	for i, op := range ops {
		if !fitted[i] && (stuck < 0 || op.Return < ops[stuck].Return) {
			stuck = i
		}
	}
	if stuck < 0 {
		return fmt.Sprintf("each of its %d operations fits some order, and no order fits all", len(ops))
	}
	var before []operation[S]
	for i, op := range ops {
		if i != stuck && op.Call <= ops[stuck].Return {
			before = append(before, op)
		}
	}
	slices.SortStableFunc(before, func(a, b operation[S]) int { return cmp.Compare(a.Call, b.Call) })
	var context []string
	for _, op := range before[max(0, len(before)-shown):] {
		context = append(context, op.String())
	}
	return fmt.Sprintf("no order explains %v; the last calls before it: %s", ops[stuck], strings.Join(context, ", "))
}
