package result

import (
	"slices"
	"strings"
	"testing"
)

func TestNumber(t *testing.T) {
	for v, want := range map[float64]string{0: "0", 0.1234: "0.123", 1.234: "1.23", 99.96: "100", 1234: "1.23k", 999_600: "1.00M", 45_600_000: "45.6M", -12.34: "-12.3"} {
		if got := Number(v); got != want {
			t.Errorf("Number(%v) = %s, want %s", v, got, want)
		}
	}
}

func TestSummarize(t *testing.T) {
	if got := Summarize([]float64{300, 90, 100}).String(); got != "100 ±105%" {
		t.Errorf("three rounds: %s", got)
	}
	if got := Summarize([]float64{4, 1, 2, 100}).Median; got != 3 {
		t.Errorf("the median of four is %v", got)
	}
}

func (r *Run) add(system, workload, measure string, values ...float64) {
	for i, v := range values {
		r.Samples = append(r.Samples, Sample{System: system, Workload: workload, Round: i + 1, Values: Values{measure: v}})
	}
}

func newRun() *Run {
	return &Run{Systems: []System{
		{Name: "weir-sync"}, {Name: "floor"}, {Name: "disk"},
		{Name: "nats-default", Roles: []Role{Default}}, {Name: "nats-safest", Roles: []Role{Safest}}, {Name: "redis-safest", Roles: []Role{Safest}},
	}}
}

func find(r *Run, text string) (Verdict, bool) {
	verdicts := r.Judge()
	i := slices.IndexFunc(verdicts, func(v Verdict) bool { return strings.Contains(v.Target, text) })
	if i < 0 {
		return Verdict{}, false
	}
	return verdicts[i], true
}

func TestJudge(t *testing.T) {
	r := newRun()
	r.add("weir-sync", "16x100", Rate, 900, 1000, 5000)
	r.add("floor", "16x100", Rate, 1000, 1100, 1120)
	r.add("nats-default", "16x100", Rate, 201, 201, 201)
	r.add("nats-safest", "16x100", Rate, 10, 10, 10)
	r.add("redis-safest", "16x100", Rate, 6000, 6000, 6000)
	r.add("weir-sync", "latency", P99, 2.1, 2.1, 2.1)
	r.add("disk", "fsync-overwrite", P99, 0.5, 0.5, 0.5)
	r.add("weir-sync", "bytes-100", Disk, 1.5)
	for text, want := range map[string]Verdict{
		"0.8 of the fsync floor":             {Bar: 880, Against: "floor", Met: true},
		"sync: ahead of every peer's safest": {Bar: 6000, Against: "redis-safest"},
		"ahead of every peer's default":      {Bar: 201, Against: "nats-default", Met: true},
		"5 times":                            {Bar: 1005, Against: "nats-default", Close: true},
		"produce to handler":                 {Bar: 2, Against: "fsync-overwrite"},
		"disk: at most":                      {Bar: 2, Against: "the limit", Met: true},
	} {
		got, _ := find(r, text)
		if got.Bar != want.Bar || got.Against != want.Against || got.Met != want.Met || got.Close != want.Close {
			t.Errorf("%s: got %+v, want %+v", text, got, want)
		}
	}
}

func TestAPeerThatFailedIsNotBeaten(t *testing.T) {
	const target = "sync: ahead of every peer's safest setting"
	r := newRun()
	r.add("weir-sync", "1x1", Rate, 1000)
	r.add("nats-safest", "1x1", Rate, 10)
	if v, _ := find(r, target); !v.Met {
		t.Fatalf("before the failure: %+v", v)
	}
	r.Samples = append(r.Samples, Sample{System: "redis-safest", Workload: "1x1", Values: Values{Rate: 5}, Error: "records were lost"})
	if v, ok := find(r, target); ok {
		t.Errorf("judged all the same: %+v", v)
	}
	if !slices.Contains(Unjudged(Standard, r.Judge()), target+" (1x1)") {
		t.Error("the target is not listed as open")
	}
}
