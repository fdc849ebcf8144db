package clustersim

import (
	"encoding/json"
	"flag"
	"io"
	"os"
	"runtime/debug"
	"strings"
	"testing"
	"testing/cryptotest"
	"time"
)

var (
	firstSeed   = flag.Uint64("seed", 1, "the seed of the first history")
	histories   = flag.Int("histories", 0, "how many histories to play; 0 is a sample")
	summaryPath = flag.String("summary", "", "a file for the summary, as JSON")
	tracing     = flag.Bool("logs", false, "print the faults and the nodes' logs")
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(800) // the heap is tiny, so the default would collect all the time
	m.Run()
}

func trace() io.Writer {
	if *tracing {
		return os.Stdout
	}
	return nil
}

func runSeed(t *testing.T, seed uint64) Outcome {
	cryptotest.SetGlobalRandom(t, seed)
	return Run(seed, trace())
}

type summary struct {
	FirstSeed        uint64           `json:"first_seed"`
	Histories        int              `json:"histories"`
	FailedSeeds      []uint64         `json:"failed_seeds"`
	Acknowledged     int64            `json:"acknowledged"`
	Seconds          float64          `json:"seconds"`
	SimulatedSeconds float64          `json:"simulated_seconds"`
	Faults           map[string]int64 `json:"faults"`
	Events           map[string]int64 `json:"events"`
}

func (s *summary) add(o Outcome) {
	s.Histories++
	s.SimulatedSeconds += o.Simulated.Seconds()
	for name, n := range o.Counts {
		switch kind, isFault := strings.CutPrefix(name, "fault "); {
		case isFault:
			s.Faults[kind] += n
		case name == "acknowledged":
			s.Acknowledged += n
		default:
			s.Events[name] += n
		}
	}
}

const fullSample, shortSample = 300, 60

func TestHistories(t *testing.T) {
	n := *histories
	if n == 0 {
		n = fullSample
		if testing.Short() {
			n = shortSample
		}
	}
	s := summary{FirstSeed: *firstSeed, FailedSeeds: []uint64{}, Faults: map[string]int64{}, Events: map[string]int64{}}
	began := time.Now()
	for seed := *firstSeed; s.Histories < n; seed++ {
		o := runSeed(t, seed)
		s.add(o)
		if o.Err != nil {
			s.FailedSeeds = append(s.FailedSeeds, seed)
			t.Errorf("seed %d: %v", seed, o.Err)
		}
	}
	s.Seconds = time.Since(began).Seconds()
	text, err := json.MarshalIndent(s, "", "  ")
	if err == nil && *summaryPath != "" {
		err = os.WriteFile(*summaryPath, append(text, '\n'), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("%s", text)
	if n >= fullSample {
		wantEverythingHappened(t, s)
	}
}

// wantEverythingHappened fails if the histories have become too tame to prove anything.
func wantEverythingHappened(t *testing.T, s summary) {
	t.Helper()
	for _, f := range faults {
		if s.Faults[f.name] == 0 && f.name != "crash_in_a_worker" {
			t.Errorf("no history had the fault %s", f.name)
		}
	}
	for _, name := range workerNames[writer:] {
		if s.Faults["crash_in_"+name] == 0 {
			t.Errorf("no history had a crash in the worker %q", name)
		}
	}
	for _, name := range []string{
		"catch_ups", "clusters_grown_under_faults", "clusters_of_five", "journal_files_dropped", "leaders_giving_way", "messages_delayed",
		"messages_dropped", "messages_repeated", "pulls", "pulls_failed", "retries", "segments_compressed", "segments_mended", "snapshots_sent",
	} {
		if s.Events[name] == 0 {
			t.Errorf("no history had any %s", name)
		}
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	seeds := uint64(max(*histories, 12))
	seen := map[uint64]bool{}
	for seed := *firstSeed; seed < *firstSeed+seeds; seed++ {
		first, second := runSeed(t, seed), runSeed(t, seed)
		if first.Digest != second.Digest {
			t.Errorf("seed %d has the digests %x and %x", seed, first.Digest, second.Digest)
		}
		if seen[first.Digest] {
			t.Errorf("seed %d has the digest of another seed", seed)
		}
		seen[first.Digest] = true
	}
}
