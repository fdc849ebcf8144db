package cli

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/weirmq/weir/internal/limits"
)

// lines returns the sorted lines of a file that commands append to, which need not exist yet.
func (s *site) lines(name string) []string {
	s.t.Helper()
	text, err := os.ReadFile(filepath.Join(s.dir, name))
	if !errors.Is(err, os.ErrNotExist) {
		check(s.t, err)
	}
	return slices.Sorted(slices.Values(strings.Fields(string(text))))
}

func TestJobThatKillsItsWorkerIsDeadLettered(t *testing.T) {
	t.Parallel()
	// In the first two attempts the poison waits until the other jobs run beside it.
	const job = `job=$(cat)
echo "$job.$WEIR_RECORD_ATTEMPT" >> attempts
if [ "$WEIR_RECORD_ATTEMPT" -le 2 ]; then
	[ "$job" = poison ] || sleep 600
	until [ "$(grep -c "$WEIR_RECORD_ATTEMPT" attempts)" -eq 3 ]; do sleep 0.01; done
fi
if [ "$job" = poison ]; then kill -9 $PPID; sleep 600; fi`

	for name, between := range map[string]func(*site){"broker stays": func(*site) {}, "broker is killed": (*site).killAndRestart} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.run("a\npoison\nb\n", "produce", "jobs")
			worker := []string{
				"consume", "jobs", "-g", "g", "--shared", "-e", "--concurrency", "3", "--attempts", "2", "--dead-letter", "dead", "--exec", job,
			}
			for range 3 {
				if err := s.start(nil, nil, worker...).wait(); err == nil || !strings.Contains(err.Error(), "signal: killed") {
					t.Fatalf("the worker was not killed: %v", err)
				}
				between(s)
			}
			s.run("", worker...)

			// A kill between the dead letter and its job's outcome sends the letter again.
			got := s.run("", "consume", "dead", "-e")
			repeated := name == "broker is killed" && got == "poison\npoison\n"
			if got != "poison\n" && !repeated {
				t.Errorf("the dead letters are %q", got)
			}
			want := strings.Fields("a.1 a.2 a.3 b.1 b.2 b.3 poison.1 poison.2 poison.3")
			if got := s.lines("attempts"); !slices.Equal(got, want) {
				t.Errorf("the attempts were %v, want %v", got, want)
			}
		})
	}
}

func TestCommandsDoNotOutliveAKilledWorker(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.run("stays\nends\nstays\nends\nstays\n", "produce", "jobs")
	r, w := pipe(t)
	worker := s.start(nil, w, "consume", "jobs", "-g", "g", "--shared", "--concurrency", "3",
		"--exec", `grep -q ends && exit; trap '' TERM; sh -c 'sleep 600; true' & echo $$ >> started; wait`)
	check(t, w.Close())
	await(t, "three commands", func() bool { return len(s.lines("started")) == 3 })
	worker.kill()
	// Every process that a command started holds the pipe, so it ends with the last of them.
	_, err := io.ReadAll(r)
	check(t, err)
}

func TestSharedPrinterAcknowledgesOnlyWhatItWrote(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.run("a\nb\n", "produce", "t")
	r, w := pipe(t)
	check(t, r.Close())
	check(t, s.start(nil, w, "consume", "t", "-g", "g", "--shared").wait())
	if got := s.run("", "consume", "t", "-g", "g", "--shared", "-e"); got != "a\nb\n" {
		t.Errorf("after a closed pipe, the group had %q left", got)
	}
}

func TestDefaultReleaseTimeoutCoversTheCommand(t *testing.T) {
	for timeout, want := range map[time.Duration]time.Duration{
		0:                30 * time.Second,
		10 * time.Minute: 10*time.Minute + 4*time.Second,
		24 * time.Hour:   time.Hour,
	} {
		if got := (&workerFlags{timeout: timeout}).timeToRelease(); got != want {
			t.Errorf("with --exec-timeout %v: got %v, want %v", timeout, got, want)
		}
	}
}

func FuzzCommandErrorEndsWithTheLastOfStderr(f *testing.F) {
	for _, seed := range []string{"", "short\n", strings.Repeat("é", 900), strings.Repeat("\xffx", 900)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, stderr string) {
		got := commandError{errTryAgain, stderr + "end\n"}.Error()
		if len(got) > limits.ErrorBytes || !utf8.ValidString(got) || !strings.HasPrefix(got, errTryAgain.Error()) || !strings.HasSuffix(got, "end") {
			t.Errorf("got %d bytes: %q", len(got), got)
		}
	})
}
