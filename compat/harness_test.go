package compat

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/cli"
	"github.com/weirmq/weir/test/testport"
)

// patience bounds every wait. It is long because it has to outlast a client's
// default session and backoff on a busy machine.
const patience = 2 * time.Minute

// built holds the Java driver's classes, and the name by which this binary is weir.
var built string

func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "weir" {
		os.Exit(cli.Main())
	}
	self, err := os.Executable()
	if err == nil {
		built, err = os.MkdirTemp("", "weir-compat")
	}
	if err == nil {
		// The tests mostly wait for heartbeats and timers, so many run at once.
		err = errors.Join(os.Symlink(self, filepath.Join(built, "weir")), flag.Set("test.parallel", "12"))
	}
	if err != nil {
		panic(err)
	}
	code := m.Run()
	if err := os.RemoveAll(built); err != nil {
		panic(err)
	}
	os.Exit(code)
}

func weirCommand(args ...string) []string {
	return append([]string{filepath.Join(built, "weir")}, args...)
}

var buildJava = sync.OnceValue(func() error {
	javac := exec.Command("javac", "-J-XX:TieredStopAtLevel=1", "-proc:none", "-cp", jars("kafka-clients-*"), "-d", built, "java/Driver.java")
	if out, err := javac.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
})

// installed is a path under where install.sh puts things.
func installed(path ...string) string {
	cache := cmp.Or(os.Getenv("WEIR_COMPAT_CACHE"), filepath.Join(os.Getenv("HOME"), ".cache", "weir-compat"))
	return filepath.Join(append([]string{cache}, path...)...)
}

func python(args ...string) []string {
	return append([]string{installed("python", "bin", "python")}, args...)
}

// jars is a class path of Kafka's jars whose names match.
func jars(patterns ...string) string {
	paths := []string{built}
	for _, pattern := range patterns {
		found, _ := filepath.Glob(installed("kafka", pattern+".jar")) // fails only for a bad pattern
		paths = append(paths, found...)
	}
	return strings.Join(paths, string(os.PathListSeparator))
}

// jvm starts quickly, at the price of a speed that no test needs.
func jvm(classPath string, args []string) []string {
	return append([]string{"java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx512m", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", classPath}, args...)
}

// javaClient has only what a user of kafka-clients has, and java has all of Kafka.
func javaClient(args ...string) []string {
	return jvm(jars("kafka-clients-*", "slf4j-*", "lz4-*", "snappy-*", "zstd-*"), args)
}

func java(args ...string) []string { return jvm(jars("kafka-clients-*", "kafka-tools-*", "*"), args) }

// need skips a test unless these parts of install.sh are there.
func need(t *testing.T, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if part == "" {
			continue
		}
		if testing.Short() {
			t.Skip("-short runs only the Go clients")
		}
		_, err := os.Stat(installed(part, ".pins"))
		if part == "kcat" {
			_, err = exec.LookPath(part)
		}
		if err != nil {
			skip(t, fmt.Errorf("run `./install.sh %s` first: %w", part, err))
		}
	}
}

func skip(t *testing.T, why error) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(why)
	}
	t.Skip(why)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Since(began) > patience {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func deadline(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func launch(t *testing.T, args ...string) *running {
	t.Helper()
	return start(t, external(func(job) []string { return args }), job{})
}

// run runs a command to its end, and returns what it printed.
func run(t *testing.T, input string, args ...string) string {
	t.Helper()
	r := launch(t, args...)
	_, err := r.in.WriteString(input)
	check(t, err)
	r.finish()
	return r.out.String()
}

// broker is a `weir serve` process, and a client of its own protocol.
type broker struct {
	*weir.Client
	t                  *testing.T
	dir, native, kafka string
	flags              []string
	cmd                *exec.Cmd
	log                *output
}

func newBroker(t *testing.T) *broker {
	t.Helper()
	b := serve(t, t.TempDir())
	b.dial()
	return b
}

func serve(t *testing.T, dir string, flags ...string) *broker {
	t.Helper()
	b := &broker{t: t, dir: dir, native: testport.Next(), kafka: testport.Next(), flags: flags}
	t.Cleanup(func() {
		if b.Client != nil {
			check(t, b.Close())
		}
		b.kill()
		if t.Failed() {
			t.Logf("the broker's log ends:\n%s", tail(b.log.String(), 3000))
		}
	})
	b.start()
	return b
}

func (b *broker) dial() {
	if b.Client != nil {
		check(b.t, b.Close())
	}
	client, err := weir.Dial(deadline(b.t), b.native, weir.RetryFor(patience), weir.Logger(slog.New(slog.DiscardHandler)))
	check(b.t, err)
	b.Client = client
}

var ready = regexp.MustCompile(`msg=ready .*listen=(\S+).* kafka=(\S+)\s`)

// start runs the broker, on the same ports as before.
func (b *broker) start() {
	b.t.Helper()
	args := append([]string{"serve", "--data", b.dir, "--listen", b.native, "--kafka", b.kafka, "--metrics", "off"}, b.flags...)
	b.cmd, b.log = exec.Command(filepath.Join(built, "weir"), args...), &output{}
	b.cmd.Stderr = b.log
	check(b.t, b.cmd.Start())
	eventually(b.t, "the broker is ready", func() bool { return ready.MatchString(b.log.String()) })
	found := ready.FindStringSubmatch(b.log.String())
	b.native, b.kafka = found[1], found[2]
}

func (b *broker) kill() {
	if strings.Contains(b.log.String(), "DATA RACE") {
		b.t.Error(b.log.String())
	}
	if b.cmd.Process == nil || b.cmd.ProcessState != nil {
		return
	}
	check(b.t, b.cmd.Process.Kill())
	if _, exited := errors.AsType[*exec.ExitError](b.cmd.Wait()); !exited || b.cmd.ProcessState.Exited() {
		b.t.Errorf("the broker had ended by itself: %v", b.cmd.ProcessState)
	}
}

func (b *broker) create(topic string, partitions int, settings ...weir.TopicSetting) {
	b.t.Helper()
	_, err := b.CreateTopic(deadline(b.t), topic, append(settings, weir.Partitions(partitions))...)
	check(b.t, err)
}

func (b *broker) produce(topic string, records ...weir.Record) []weir.Position {
	b.t.Helper()
	positions, err := b.Produce(deadline(b.t), topic, records...)
	check(b.t, err)
	return positions
}

// all reads a topic with Weir's own client.
func (b *broker) all(topic string) (messages []weir.Message) {
	b.t.Helper()
	for m, err := range b.Read(deadline(b.t), topic, weir.UntilEnd()) {
		check(b.t, err)
		messages = append(messages, m)
	}
	return messages
}

// group describes a group, which need not exist yet.
func (b *broker) group(name string) weir.GroupInfo {
	b.t.Helper()
	info, err := b.DescribeGroup(deadline(b.t), name)
	if !errors.Is(err, weir.ErrUnknownGroup) {
		check(b.t, err)
	}
	return info
}

func (b *broker) awaitCommits(group string) {
	b.t.Helper()
	eventually(b.t, "the group has committed everything", func() bool {
		partitions := b.group(group).Partitions
		for _, p := range partitions {
			if p.Lag > 0 {
				return false
			}
		}
		return len(partitions) > 0
	})
}

func franz(t *testing.T, address string, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(address))...)
	check(t, err)
	t.Cleanup(client.Close)
	return client
}

// poll reads until it has count records.
func poll(t *testing.T, client *kgo.Client, count int) (records []*kgo.Record) {
	t.Helper()
	for ctx := deadline(t); len(records) < count; {
		fetches := client.PollFetches(ctx)
		check(t, fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

// numbered makes count records for one partition, with values from prefix-0 on.
func numbered(prefix string, partition, count int) (records []weir.Record) {
	for i := range count {
		records = append(records, weir.Record{Value: fmt.Appendf(nil, "%s-%d", prefix, i), Partition: &partition})
	}
	return records
}
