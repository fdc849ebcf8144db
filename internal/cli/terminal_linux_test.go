package cli

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// screen is a process on a pseudo-terminal, and what it has shown there.
type screen struct {
	*process
	keyboard io.Writer
	shown    capture
}

// onTerminal runs weir on a new terminal, which is also its stdin if that is nil.
func (s *site) onTerminal(stdin io.Reader, args ...string) *screen {
	s.t.Helper()
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	check(s.t, err)
	check(s.t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN)
	check(s.t, err)
	tty, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	check(s.t, err)

	cmd := exec.Command("weir", append(args, "--broker", s.broker.addr)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, tty, tty
	if stdin == nil {
		cmd.Stdin = tty
	}
	p, err := startProcess(cmd)
	check(s.t, err)
	check(s.t, tty.Close())
	sc := &screen{process: p, keyboard: master}
	go func() { _, _ = io.Copy(&sc.shown, master) }() // ends with EIO when the process does
	s.t.Cleanup(func() {
		p.kill()
		check(s.t, master.Close())
	})
	return sc
}

// answer waits for the screen to show text, and then types.
func (sc *screen) answer(t *testing.T, text, keys string) {
	t.Helper()
	if !eventually(func() bool { return strings.Contains(sc.shown.String(), text) }) {
		t.Fatalf("want %q on the screen, which shows %q", text, &sc.shown)
	}
	if keys != "" {
		_, err := io.WriteString(sc.keyboard, keys)
		check(t, err)
	}
}

func TestOnATerminal(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.run("\x1b[31m:\x1b]0;title\a\xff", "produce", "t", "-K:")

	s.onTerminal(nil, "consume", "t", "-e", "-K:").answer(t, `\x1b[31m:\x1b]0;title\x07\xff`, "")

	typing := s.onTerminal(nil, "produce", "t")
	typing.answer(t, "Ctrl-D", "typed\n\x04")
	typing.answer(t, "produced 1 record", "")

	seek := s.onTerminal(nil, "group", "seek", "g", "--topic", "t", "--to", "end")
	seek.answer(t, "[y/N]", "y\n")
	check(t, seek.wait())
	check(t, s.onTerminal(nil, "group", "delete", "g", "--yes").wait())

	for _, keys := range []string{"\n", "no\n", "\x04"} {
		refusal := s.onTerminal(nil, "topic", "delete", "t")
		refusal.answer(t, "Delete topic t and its 2 records? [y/N]", keys)
		if refusal.wait() == nil {
			t.Errorf("%q was taken for yes", keys)
		}
	}

	s.run("letter", "produce", "dead", "-H", "weir-topic=t")
	s.onTerminal(nil, "topic", "redrive", "dead").answer(t, "sent back 1 record", "")

	stdin, feed := pipe(t)
	slow := s.onTerminal(stdin, "produce", "t")
	slow.answer(t, "producing", "")
	check(t, feed.Close())
	check(t, slow.wait())
}

func TestPurgeDropsOnlyWhatItAskedAbout(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.run("a\nb\n", "produce", "t")

	refusal := s.onTerminal(nil, "topic", "purge", "t")
	refusal.answer(t, "Drop 2 records of topic t for good? [y/N]", "n\n")
	if refusal.wait() == nil {
		t.Error("no was taken for yes")
	}

	purge := s.onTerminal(nil, "topic", "purge", "t")
	purge.answer(t, "Drop 2 records", "")
	s.run("late", "produce", "t")
	purge.answer(t, "[y/N]", "y\n")
	check(t, purge.wait())
	if left := s.run("", "consume", "t", "-e"); left != "late\n" {
		t.Errorf("the topic holds %q", left)
	}
	check(t, s.onTerminal(nil, "topic", "purge", "t", "--yes").wait())
}
