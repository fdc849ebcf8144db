package system

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// consumerLife bounds a consumer process that nobody kills.
const consumerLife = 3 * time.Minute

// Consumer is a member of a topic's group, in a process of its own so that it can be killed.
type Consumer struct {
	// Values gets each value that its handler is given, and is closed when it ends.
	Values <-chan string
	cmd    *exec.Cmd
}

// StartConsumer starts a member whose handler never returns from the value stuck.
func StartConsumer(s System, addr string, t Topic, stuck string) (*Consumer, error) {
	cmds, err := self("consumer", s.Name, addr, t.Name, stuck)
	if err != nil {
		return nil, err
	}
	cmd := cmds[0]
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	values := make(chan string)
	go func() {
		defer close(values)
		for lines := bufio.NewScanner(out); lines.Scan(); {
			values <- lines.Text()
		}
	}()
	return &Consumer{values, cmd}, cmd.Start()
}

// Kill sends SIGKILL and waits. It may be called again.
func (c *Consumer) Kill() {
	_ = c.cmd.Process.Kill() // it may have gone already
	// Wait may be called only once the pipe is drained.
	for range c.Values {
	}
	_ = c.cmd.Wait() // reports the signal
}

func consume(args []string) error {
	s, err := Named(args[0])
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), consumerLife)
	defer cancel()
	return s.Client(args[1]).Consume(ctx, Topic{Name: args[2], Partitions: 1, Shared: true}, func(value []byte) bool {
		_, err := fmt.Printf("%s\n", value)
		if string(value) == args[3] {
			<-ctx.Done()
		}
		return err == nil
	})
}
