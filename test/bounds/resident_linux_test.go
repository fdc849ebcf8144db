package bounds

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/wire"
)

// dirVariable makes the test binary a broker on that directory.
const dirVariable = "WEIR_BOUNDS_DIR"

func TestMain(m *testing.M) {
	dir := os.Getenv(dirVariable)
	if dir == "" {
		m.Run()
	} else if err := serveUntilInputEnds(dir); err != nil {
		log.Fatal(err)
	}
}

func serveUntilInputEnds(dir string) error {
	b, addrs, err := startBroker(embedded.Config{Dir: dir})
	if err != nil {
		return err
	}
	if err = json.NewEncoder(os.Stdout).Encode(addrs); err == nil {
		_, err = io.Copy(io.Discard, os.Stdin)
	}
	return errors.Join(err, b.Close())
}

// spawn runs a broker with the default limits in a process of its own.
func spawn(b *testing.B) (s *site, pid int) {
	s = &site{TB: b}
	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), dirVariable+"="+b.TempDir()), os.Stderr
	in, err := cmd.StdinPipe()
	s.must(err)
	out, err := cmd.StdoutPipe()
	s.must(err)
	s.must(cmd.Start())
	b.Cleanup(func() { s.must(errors.Join(in.Close(), cmd.Wait())) })
	var addrs map[string]string
	s.must(json.NewDecoder(out).Decode(&addrs))
	return s.connect(addrs, 0), cmd.Process.Pid
}

// peakMegabytes is the most memory that a process has had resident.
func (s *site) peakMegabytes(pid int) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	s.must(err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	_, err = fmt.Sscan(rest, &kibibytes)
	s.must(err)
	return kibibytes * 1024 / 1e6
}

// BenchmarkFlood sends each request of the table from eight connections that read
// no reply, and then all of them at once from two each. An operation is another
// client's produce and read meanwhile. It fails if the broker passes 400 MB.
func BenchmarkFlood(b *testing.B) {
	s, pid := spawn(b)
	s.furnish(1000, 200)
	table := largest(s)
	run := func(name string, requests []request, connections int) {
		b.Run(name, func(b *testing.B) {
			s := s.in(b)
			var floods []*flood
			for _, r := range requests {
				floods = append(floods, s.flood(r, connections, patience))
			}
			var slowest time.Duration
			for b.Loop() {
				began := time.Now()
				s.serveOther()
				slowest = max(slowest, time.Since(began))
			}
			s.end(floods...)
			peak := s.peakMegabytes(pid)
			b.ReportMetric(slowest.Seconds(), "slowest-s")
			b.ReportMetric(peak, "peak-MB-so-far")
			if peak > 400 {
				b.Errorf("the broker has had %.0f MB resident", peak)
			}
		})
	}
	for _, r := range table {
		run(r.String(), []request{r}, 8)
	}
	run("everything", table, 2)
}

// BenchmarkManyProducers has 2,200 producers each write a record to each of 1,000 partitions.
// Run it with -benchtime 1x. It fails if the broker passes 200 MB.
func BenchmarkManyProducers(b *testing.B) {
	const producers, partitions = 2200, 1000
	s, pid := spawn(b)
	_, err := s.client.CreateTopic(b.Context(), "t", weir.Partitions(partitions))
	s.must(err)
	c, topic, producer := s.greet(), s.topicID("t"), uint64(1<<63)
	before := s.peakMegabytes(pid)
	for b.Loop() {
		for range producers {
			producer++
			batch := record.Begin(nil).Append(&record.Record{})
			batch.Seal(producer, 0, 1)
			var request wire.Produce
			for i := range int32(partitions) {
				request.Batches = append(request.Batches, wire.ProduceBatch{Topic: topic, Partition: i, Batch: batch})
			}
			var answer wire.Produced
			s.must(c.Call(wire.TypeProduce, &request, &answer))
			for _, result := range answer.Results {
				if result.Err != nil {
					b.Fatal(result.Err)
				}
			}
		}
	}
	peak := s.peakMegabytes(pid)
	b.ReportMetric(before, "before-MB")
	b.ReportMetric(peak, "peak-MB")
	if peak > 200 {
		b.Errorf("the broker has had %.0f MB resident", peak)
	}
}
