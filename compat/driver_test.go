package compat

// A driver is the least program that uses one client, with that client's default
// settings. All drivers do the same two things, so one test serves them all:
//
//	produce ADDRESS TOPIC        sends each line KEY:VALUE of its input; at an
//	                             empty line it waits until they are acknowledged
//	consume ADDRESS TOPIC GROUP  prints PARTITION VALUE for each record, and at
//	                             SIGTERM leaves the group and exits with 0
//
// ADDRESS may be a list of a cluster's nodes, with commas.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// job is what a driver is given.
type job struct {
	address, topic, group string
	in                    io.Reader
	out, log              *output
}

func (j job) addresses() []string { return strings.Split(j.address, ",") }

func (j job) print(partition int, value []byte) { j.out.println(partition, string(value)) }

type program func(context.Context, job) error

type driver struct {
	name             string
	needs            string // a part of install.sh
	produce, consume program
}

func drivers() []driver {
	script := func(name, needs string, command func() []string) driver {
		return driver{name, needs,
			external(func(j job) []string { return append(command(), "produce", j.address, j.topic) }),
			external(func(j job) []string { return append(command(), "consume", j.address, j.topic, j.group) })}
	}
	return []driver{
		script("java", "kafka", func() []string { return javaClient("Driver") }),
		script("kafkajs", "js", func() []string { return []string{"node", "js/driver.js"} }),
		script("confluent-kafka", "python", func() []string { return python("python/driver.py", "confluent") }),
		script("kafka-python", "python", func() []string { return python("python/driver.py", "kafka-python") }),
		// Without -E, kcat exits when any cluster's last broker goes away.
		{"kcat", "kcat",
			external(func(j job) []string { return []string{"kcat", "-E", "-b", j.address, "-P", "-K:", "-t", j.topic} }),
			external(func(j job) []string {
				return []string{"kcat", "-E", "-b", j.address, "-u", "-f", `%p %s\n`, "-G", j.group, j.topic}
			})},
		{"kafka-go", "", kafkaGoProduce, kafkaGoConsume},
		{"sarama", "", saramaProduce, saramaConsume},
		{"franz-go", "", franzProduce, franzConsume},
	}
}

// need skips a test unless the client is installed.
func (d driver) need(t *testing.T) {
	t.Helper()
	need(t, d.needs)
	if d.name == "java" {
		check(t, buildJava())
	}
}

func command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env = append(os.Environ(), "NODE_PATH="+installed("js", "node_modules"), "PYTHONDONTWRITEBYTECODE=1")
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = time.Minute
	return cmd
}

func external(args func(job) []string) program {
	return func(ctx context.Context, j job) error {
		cmd := command(ctx, args(j)...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = j.in, j.out, j.log
		if err := cmd.Run(); !errors.Is(err, context.Canceled) {
			return err
		}
		return nil
	}
}

// output collects what a program writes while a test reads it.
type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) println(words ...any) {
	o.mu.Lock()
	defer o.mu.Unlock()
	fmt.Fprintln(&o.text, words...)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// running is a program under way. The test's end stops it.
type running struct {
	t        *testing.T
	in       *os.File
	out, log output
	cancel   context.CancelFunc
	done     chan struct{}
	err      error
}

func start(t *testing.T, p program, j job) *running {
	t.Helper()
	reader, writer, err := os.Pipe()
	check(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	r := &running{t: t, in: writer, cancel: cancel, done: make(chan struct{})}
	j.in, j.out, j.log = reader, &r.out, &r.log
	go func() {
		defer close(r.done)
		r.err = errors.Join(p(ctx, j), reader.Close())
	}()
	t.Cleanup(func() {
		cancel()
		_ = writer.Close() // finish may have closed it
		<-r.done
		if t.Failed() {
			t.Logf("a client ended with %v\nits output ends:\n%s\nits log ends:\n%s", r.err, tail(r.out.String(), 300), tail(r.log.String(), 3000))
		}
	})
	return r
}

func tail(text string, n int) string { return text[max(0, len(text)-n):] }

// send has a producer send count records, whose values are prefix-0, prefix-1 and so on.
func (r *running) send(prefix string, count int) {
	r.t.Helper()
	var lines strings.Builder
	for i := range count {
		fmt.Fprintf(&lines, "key%d:%s-%d\n", i, prefix, i)
	}
	// kcat reads its input a kilobyte at a time.
	_, err := r.in.WriteString(lines.String() + strings.Repeat("\n", 1024))
	check(r.t, err)
}

// finish ends a producer's input, and waits for it.
func (r *running) finish() {
	r.t.Helper()
	check(r.t, r.in.Close())
	r.wait()
}

// stop ends a consumer, and waits for it.
func (r *running) stop() {
	r.t.Helper()
	r.cancel()
	r.wait()
}

func (r *running) wait() {
	r.t.Helper()
	select {
	case <-r.done:
		check(r.t, r.err)
	case <-time.After(patience):
		r.t.Fatal("a client did not end")
	}
}

// received tells how often consumers printed each value that send made from
// prefix, and from which partitions.
func received(prefix string, consumers ...*running) (values, partitions map[string]int) {
	values, partitions = map[string]int{}, map[string]int{}
	for _, c := range consumers {
		for line := range strings.Lines(c.out.String()) {
			partition, value, _ := strings.Cut(strings.TrimSpace(line), " ")
			if strings.HasPrefix(value, prefix) {
				values[value]++
				partitions[partition]++
			}
		}
	}
	return values, partitions
}
