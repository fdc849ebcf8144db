//go:build unix

package released

import (
	"bufio"
	"context"
	"errors"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
	"github.com/weirmq/weir/internal/client"
)

func TestNewFeaturesAndTheRelease(t *testing.T) {
	released := releasedBinary(t)
	t.Run("its client", func(t *testing.T) { releasedClientMeetsASharedGroup(t, released) })
	t.Run("its client, and compression", func(t *testing.T) { releasedClientReadsACompressedTopic(t, released) })
	t.Run("its broker", func(t *testing.T) { newClientMeetsTheReleasedBroker(t, released) })
}

func releasedClientMeetsASharedGroup(t *testing.T, released string) {
	b, err := embedded.Start(embedded.Config{Dir: t.TempDir(), Logger: quiet})
	check(t, err)
	defer func() { check(t, b.Close()) }()
	c, err := weir.Dial(t.Context(), b.Addr())
	check(t, err)
	defer func() { check(t, c.Close()) }()
	expect := func(succeeds bool, want string, args ...string) {
		t.Helper()
		out, err := exec.CommandContext(t.Context(), released, append(args, "--broker", b.Addr())...).CombinedOutput()
		if (err == nil) != succeeds || !strings.Contains(string(out), want) {
			t.Errorf("weir %s: %v: %.300s", args, err, out)
		}
	}

	_, err = c.CreateTopic(t.Context(), "jobs", weir.DropFinished(true))
	check(t, err)
	largest := strings.Repeat("x", c.MaxRecordBytes())
	_, err = c.Produce(t.Context(), "jobs", weir.Record{Value: []byte(largest)})
	check(t, err)
	fail := func(context.Context, weir.Message) error { return weir.Permanent(errors.New("never")) }
	check(t, c.Consume(t.Context(), "workers", []string{"jobs"}, fail, weir.Shared(), weir.DeadLetter("dead"), weir.UntilEnd()))

	expect(false, "weir group alter GROUP --kind ordered", "consume", "jobs", "-g", "workers")
	expect(true, `"committed": 1`, "group", "describe", "workers", "--format", "json")
	expect(true, "workers", "group", "list")
	expect(true, "jobs", "topic", "describe", "jobs")
	expect(true, largest, "consume", "dead", "-e") // which its headers take over max-record-bytes
}

func newClientMeetsTheReleasedBroker(t *testing.T, released string) {
	ctx := t.Context()
	c, err := weir.Dial(ctx, serveReleased(t, released))
	check(t, err)
	defer func() { check(t, c.Close()) }()
	_, err = c.CreateTopic(ctx, "jobs")
	check(t, err)
	_, err = c.SeekGroup(ctx, "g", weir.Seek{Topic: "jobs"})
	check(t, err)

	groups, err := c.ListGroups(ctx)
	check(t, err)
	group, err := c.DescribeGroup(ctx, "g")
	check(t, err)
	if len(groups) != 1 || groups[0].Shared || group.Shared || len(group.Partitions) != 1 {
		t.Errorf("listed %+v, and described %+v", groups, group)
	}

	refused := func(cause string, err error) {
		t.Helper()
		if !errors.Is(err, weir.ErrRejected) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want a refusal that says %q", err, cause)
		}
	}
	refused("too old", c.AlterGroup(ctx, "g", weir.GroupChanges{Kind: "shared"}))
	_, err = c.ListPending(ctx, "g", "")
	refused("too old", err)
	_, err = c.SkipPending(ctx, "g", weir.Selection{Topic: "jobs", All: true})
	refused("too old", err)
	_, err = c.AlterTopic(ctx, "jobs", weir.DropFinished(true))
	refused(`no topic setting called "drop_finished"`, err)
	_, err = c.AlterTopic(ctx, "jobs", weir.Compression("zstd"))
	refused(`no topic setting called "compression"`, err)
	_, err = c.Status(ctx)
	refused("too old for status", err)
	_, err = c.PurgeTopic(ctx, "jobs", weir.Purge{Before: weir.FromEnd()})
	refused("too old for purge", err)

	_, err = c.AlterTopic(ctx, "jobs", weir.Partitions(2))
	check(t, err)
	_, err = client.Of(c).SeekOffsets(ctx, "g", "jobs", []int32{1}, []int64{0}, false)
	check(t, err)
	_, err = client.Of(c).SeekOffsets(ctx, "g", "jobs", []int32{0, 1}, []int64{0, 0}, false)
	refused("one partition at a time", err)
}

// serveReleased runs the released broker until the test ends, and returns its address.
func serveReleased(t *testing.T, released string) string {
	serve := exec.Command(released, "serve", "--data", t.TempDir(), "--listen", "127.0.0.1:0", "--metrics", "off")
	log, err := serve.StderrPipe()
	check(t, err)
	check(t, serve.Start())
	t.Cleanup(func() { check(t, errors.Join(serve.Process.Signal(syscall.SIGTERM), serve.Wait())) })
	ready := regexp.MustCompile(`msg=ready listen=(\S+)`)
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if m := ready.FindStringSubmatch(lines.Text()); m != nil {
			return m[1]
		}
	}
	t.Fatal("the released broker did not start")
	return ""
}
