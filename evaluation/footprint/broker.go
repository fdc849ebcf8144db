package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/weirmq/weir"
)

const megabyte = 1e6

// broker is a running `weir serve`, with its default settings but for the addresses.
type broker struct {
	addr, metrics string
	startMs       float64 // from exec to the ready line
	proc          procfs.Proc
	client        *weir.Client
	kill          func() error
}

var readyLine = regexp.MustCompile(`msg=ready listen=(\S+) metrics=(\S+)`)

// with runs a broker on the named data directory while use runs, and then kills it.
func (l *lab) with(ctx context.Context, data string, use func(*broker) error) (err error) {
	ctx, kill := context.WithCancel(ctx)
	defer kill()
	cmd := exec.CommandContext(ctx, l.binary, "serve", "--data", filepath.Join(l.dir, data), "--listen", "127.0.0.1:0", "--metrics", "127.0.0.1:0")
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "WEIR_") || strings.HasPrefix(v, "GO") })
	stderr, err := cmd.StderrPipe()
	if err != nil {
		return err
	}
	began := time.Now()
	if err := cmd.Start(); err != nil {
		return err
	}
	ready, ended := make(chan *broker, 1), make(chan struct{})
	go func() {
		defer close(ended)
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			if m := readyLine.FindStringSubmatch(lines.Text()); m != nil {
				ready <- &broker{addr: m[1], metrics: m[2], startMs: time.Since(began).Seconds() * 1000}
			} else if !strings.Contains(lines.Text(), "level=INFO") && !strings.Contains(lines.Text(), "level=WARN") {
				log.Print("broker: ", lines.Text())
			}
		}
	}()
	defer func() {
		kill()
		<-ended
		_ = cmd.Wait() // it only says that it was killed
	}()

	var b *broker
	select {
	case b = <-ready:
	case <-ended:
		return errors.New("the broker did not start")
	}
	b.kill = cmd.Process.Kill
	if b.proc, err = procfs.NewProc(cmd.Process.Pid); err != nil {
		return err
	}
	if b.client, err = b.dial(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.client.Close()) }()
	return use(b)
}

func (b *broker) dial(ctx context.Context) (*weir.Client, error) {
	return weir.Dial(ctx, b.addr, weir.Logger(slog.New(slog.DiscardHandler)))
}

// memory is the resident set, the binary's own pages included: now, and at its peak.
func (b *broker) memory() (now, peak float64, err error) {
	status, err := b.proc.NewStatus()
	if err == nil && status.VmRSS == 0 {
		err = errors.New("the broker has died")
	}
	return float64(status.VmRSS) / megabyte, float64(status.VmHWM) / megabyte, err
}

// busy is the percentage of one core that the broker uses over the next period.
func (b *broker) busy(ctx context.Context, period time.Duration) (float64, error) {
	before, err := b.cpu()
	err = errors.Join(err, pause(ctx, period))
	after, afterErr := b.cpu()
	return 100 * float64(after-before) / float64(period), errors.Join(err, afterErr)
}

// cpu asks the scheduler, as the process's own account is in ticks of 10 ms.
func (b *broker) cpu() (total time.Duration, err error) {
	threads, err := procfs.AllThreads(b.proc.PID)
	for _, thread := range threads {
		stat, statErr := thread.Schedstat()
		total, err = total+time.Duration(stat.RunningNanoseconds), errors.Join(err, statErr)
	}
	return total, err
}

// scrape returns each metric, summed over its labels.
func (b *broker) scrape(ctx context.Context) (map[string]float64, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+b.metrics+"/metrics", nil)
	if err != nil {
		return nil, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(response.Body)
	if err = errors.Join(err, response.Body.Close()); err != nil {
		return nil, err
	}
	sums := map[string]float64{}
	for line := range strings.Lines(string(text)) {
		if line[0] == '#' {
			continue
		}
		fields := strings.Fields(line)
		name, _, _ := strings.Cut(fields[0], "{")
		value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
		if err != nil {
			return nil, fmt.Errorf("/metrics said %q", line)
		}
		sums[name] += value
	}
	return sums, nil
}
