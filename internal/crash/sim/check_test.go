package sim

import (
	"slices"
	"testing"

	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// The broker is honest here and the model is falsified, which comes to the same disagreement.
func TestCheckerCountsEachKindOfViolation(t *testing.T) {
	type counter func(Violations) int
	cases := map[string]struct {
		falsify func(p *partition)
		count   counter
	}{
		"lost":       {func(p *partition) { p.pin(1000, 0, synced) }, func(v Violations) int { return v.Lost }},
		"duplicated": {func(p *partition) { p.sent[1].copies = 0 }, func(v Violations) int { return v.Duplicated }},
		"altered":    {func(p *partition) { p.sent[1].data = append(slices.Clone(p.sent[1].data), 0) }, func(v Violations) int { return v.Altered }},
		"unknown":    {func(p *partition) { p.sent[2].serial += 100 }, func(v Violations) int { return v.NeverSent }},
		"refused":    {func(p *partition) { p.sent[1].tries = 0 }, func(v Violations) int { return v.NeverSent }},
		"moved":      {func(p *partition) { p.pin(0, 1, read) }, func(v Violations) int { return v.OffsetsChanged }},
		"commit":     {func(p *partition) { p.commits[0] = maybe[int64]{1} }, func(v Violations) int { return v.CommitsBack }},
		"after a hole": {func(p *partition) {
			p.sent = slices.Insert(p.sent, 2, batch{serial: p.sent[1].serial})
			p.sent[3].follows = true
		}, func(v Violations) int { return v.Reordered }},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			s := &simulation{Options: Options{Dir: t.TempDir()}, ctx: t.Context(), mount: func(d *simfs.FS) vfs.FS { return d }}
			w := s.newWorld(moment{disk: simfs.New(), model: newModel()}, 1)
			w.start()
			_, err := w.broker.CreateTopic(topicNames[0])
			check(t, err)
			w.model.topics[0].ask(settings.Default())
			for range 3 {
				p, answer := w.places(0)[0], make(chan error, 1)
				sequence := p.sequence
				w.send(p, w.newBatch(p, false), sequence, answer)
				check(t, <-answer)
			}
			w.stop()
			w.live(0)
			if s.failed {
				t.Fatalf("the true model fails: %v", w.problems)
			}
			c.falsify(&w.model.topics[0].partitions[0])
			w.live(0)
			if c.count(s.result.Violations) == 0 || len(s.result.Failures) != 1 {
				t.Errorf("counted %+v: %v", s.result.Violations, w.problems)
			}
		})
	}
}
