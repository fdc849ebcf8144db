package forwardcheck

import (
	"slices"
	"strings"
	"testing"
	"time"
)

// judge sends three records, lets change spoil them on the way, and returns the verdict.
// The first has a time of its own, and the others get the source's.
func judge(crashed bool, change func([]Record) []Record) (Tally, string) {
	l := New(2)
	var arrivals []Record
	for i := range 3 {
		r := Record{Topic: "t", Partition: 3, Key: []byte{}, Value: make([]byte, IDBytes+1), Headers: []Header{{"h", []byte("v")}}}
		if i == 0 {
			r.Time = time.UnixMilli(5)
		}
		l.Acknowledged(l.Send(r))
		if i > 0 {
			r.Time = time.UnixMilli(9)
		}
		l.AtSource(r)
		r.Partition = 1
		r.Value = slices.Clone(r.Value)
		arrivals = append(arrivals, r)
	}
	for _, r := range change(arrivals) {
		l.AtDestination(r)
	}
	tally := l.Finish(crashed)
	return tally, strings.Join(l.Problems(), "\n")
}

func repeatTwo(r []Record) []Record { return []Record{r[0], r[1], r[0], r[1], r[2]} }

func TestRepeatsAfterACrashAreCountedAndAllowed(t *testing.T) {
	tally, problems := judge(true, repeatTwo)
	if problems != "" || tally != (Tally{Acknowledged: 3, Repeats: 2}) {
		t.Errorf("got %+v and %q", tally, problems)
	}
}

func TestEachBreachIsNamed(t *testing.T) {
	alter := func(i int, change func(*Record)) func([]Record) []Record {
		return func(r []Record) []Record {
			change(&r[i])
			return r
		}
	}
	for want, change := range map[string]func([]Record) []Record{
		"lost: record 2":                  func(r []Record) []Record { return r[:2] },
		"out of order: record 1":          func(r []Record) []Record { return []Record{r[0], r[2], r[1]} },
		"repeated: record 0":              repeatTwo,
		"never sent":                      alter(1, func(r *Record) { r.Value[0] = 1 }),
		"wrong topic":                     alter(1, func(r *Record) { r.Topic = "u" }),
		"wrong partition":                 alter(1, func(r *Record) { r.Partition = 0 }),
		"wrong key":                       alter(1, func(r *Record) { r.Key = nil }),
		"wrong value":                     alter(1, func(r *Record) { r.Value[IDBytes] = 1 }),
		"wrong headers":                   alter(1, func(r *Record) { r.Headers = nil }),
		"0 of t/3 arrived with the wrong": alter(0, func(r *Record) { r.Time = time.UnixMilli(9) }),
		"wrong time":                      alter(1, func(r *Record) { r.Time = time.UnixMilli(10) }),
	} {
		if _, problems := judge(false, change); !strings.Contains(problems, want) {
			t.Errorf("got %q, want %q in it", problems, want)
		}
	}
}
