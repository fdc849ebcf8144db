package sim

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/listener"
	"github.com/weirmq/weir/internal/server"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
	"github.com/weirmq/weir/test/testport"
)

var quiet = slog.New(slog.DiscardHandler)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A user is a client, with shorthands that fail the test on an error.
type user struct {
	*weir.Client
	t   *testing.T
	ctx context.Context
}

func dial(t *testing.T, addr string) user {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	c, err := weir.Dial(ctx, addr, weir.Logger(quiet))
	check(t, err)
	t.Cleanup(func() { _ = c.Close() }) // the broker may be gone
	return user{c, t, ctx}
}

func (u user) create(topic string, settings ...weir.TopicSetting) {
	u.t.Helper()
	_, err := u.CreateTopic(u.ctx, topic, append(settings, weir.SegmentBytes(4<<10))...)
	check(u.t, err)
}

// unsynced are the settings of a topic that syncs only when its end is asked for.
var unsynced = []weir.TopicSetting{weir.Durability("fast"), weir.SyncInterval(time.Minute)}

// produce sends each value as a batch of its own, and returns the values.
func (u user) produce(topic string, values ...string) []string {
	u.t.Helper()
	for _, v := range values {
		_, err := u.Produce(u.ctx, topic, weir.Record{Value: []byte(v)})
		check(u.t, err)
	}
	return values
}

func numbered(prefix string, n, size int) (values []string) {
	for i := range n {
		values = append(values, fmt.Sprintf("%s%0*d", prefix, size-len(prefix), i))
	}
	return values
}

func (u user) read(topic string, from weir.Origin) (values []string, err error) {
	for m, err := range u.Read(u.ctx, topic, from, weir.UntilEnd()) {
		if err != nil {
			return values, err
		}
		values = append(values, string(m.Value))
	}
	return values, nil
}

// expect checks all that a topic holds.
func (u user) expect(topic string, want ...string) {
	u.t.Helper()
	got, err := u.read(topic, weir.FromStart())
	check(u.t, err)
	same(u.t, got, want)
}

func same(t *testing.T, got, want []string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %d values, want %d\n got: %.12q\nwant: %.12q", len(got), len(want), got, want)
	}
}

// consume reads and commits all that a group has yet to read.
func (u user) consume(group, topic string) (values []string) {
	u.t.Helper()
	check(u.t, u.Consume(u.ctx, group, []string{topic}, func(_ context.Context, m weir.Message) error {
		values = append(values, string(m.Value))
		return nil
	}, weir.UntilEnd()))
	return values
}

func (u user) problems() string {
	u.t.Helper()
	problems, err := u.Health(u.ctx)
	check(u.t, err)
	return strings.Join(problems, "\n")
}

func (u user) expectHealthy() {
	u.t.Helper()
	if problems := u.problems(); problems != "" {
		u.t.Fatal(problems)
	}
}

// A rig is a broker on a simulated disk, behind a real socket, and its user.
type rig struct {
	user
	disk      *simfs.FS
	broker    *broker.Broker
	listeners *listener.Set
	addr      string
}

func newRig(t *testing.T) *rig {
	t.Helper()
	r := &rig{user: user{t: t}}
	r.serve(simfs.New(), testport.Next())
	t.Cleanup(r.stop)
	r.user = dial(t, r.addr)
	return r
}

func (r *rig) serve(disk *simfs.FS, addr string) {
	r.t.Helper()
	b, err := broker.Open(config(disk, new(clock)))
	check(r.t, err)
	r.disk, r.broker = disk, b
	r.listeners = listener.NewSet(listener.Config{Broker: b, Logger: quiet})
	r.addr, err = server.Listen(r.listeners, addr, nil)
	check(r.t, err)
}

func (r *rig) stop() {
	r.listeners.Close()
	err := r.broker.Close()
	if r.broker.Err() == nil {
		check(r.t, err)
	}
}

// restart replaces the broker with one on the given disk, which a new client dials.
func (r *rig) restart(disk *simfs.FS) {
	r.t.Helper()
	_ = r.Close() // the broker may have stopped by itself
	r.stop()
	r.serve(disk, "127.0.0.1:0")
	r.user = dial(r.t, r.addr)
}

// watch collects the disk after each change made while do runs.
func watch(disk *simfs.FS, do func()) (states []*simfs.FS) {
	disk.Observe(func(_ simfs.Op, after *simfs.FS) { states = append(states, after) })
	do()
	disk.Observe(nil)
	return states
}

// files are those of a topic whose names end in suffix.
func files(disk *simfs.FS, topic, suffix string) []string {
	return slices.DeleteFunc(disk.Files(dataDir), func(name string) bool {
		return !strings.Contains(name, "-"+topic+datadir.TopicSuffix+string(filepath.Separator)) || !strings.HasSuffix(name, suffix)
	})
}

func contents(t *testing.T, disk *simfs.FS, name string) []byte {
	t.Helper()
	data, err := vfs.ReadFile(disk, name)
	check(t, err)
	return data
}

// rewrite returns a copy of the disk on which a file durably holds what change
// makes of it, or if that is nil, is gone.
func rewrite(t *testing.T, disk *simfs.FS, name string, change func([]byte) []byte) *simfs.FS {
	t.Helper()
	disk = disk.Kill()
	if data := change(contents(t, disk, name)); data != nil {
		check(t, vfs.WriteFile(disk, name, data))
	} else {
		check(t, disk.RemoveAll(name))
	}
	return disk
}
