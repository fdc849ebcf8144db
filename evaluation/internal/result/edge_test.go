package result

import "testing"

func TestAFigureIsJudgedByItsMedians(t *testing.T) {
	for _, c := range []struct {
		figure Figure
		met    bool
	}{
		{Figure{Rounds: []float64{1, 5, 6}, Baseline: []float64{9, 10, 99}, AtLeast: 0.5}, true},
		{Figure{Rounds: []float64{1, 4, 99}, Baseline: []float64{1, 10, 11}, AtLeast: 0.5}, false},
		{Figure{Rounds: []float64{49, 50, 99}, AtMost: 50}, true},
		{Figure{Rounds: []float64{1, 51, 52}, AtMost: 50}, false},
		{Figure{AtMost: 50}, false},
	} {
		if c.figure.Met() != c.met {
			t.Errorf("%+v: met is %v", c.figure, !c.met)
		}
	}
}
