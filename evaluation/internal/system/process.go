package system

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"
)

const startLimit = 2 * time.Minute

// Process is a running server, or a cluster of them.
type Process struct {
	Dir  string // its data, and nothing else
	Addr string
	// StartTime runs from its exec until it answered a client.
	StartTime time.Duration
	// Nodes are a cluster's servers. It has no programs, ports or output but theirs.
	Nodes []*Process

	cluster *Process // the one that this is a node of, if any
	scratch string   // its configuration and its output
	ports   []int    // Addr's comes first
	pids    []int
	exits   []chan struct{}
}

// ErrExited means that a server gave up while starting.
var ErrExited = errors.New("it exited")

// Start runs a server on free loopback ports, with its data in dir, and waits
// until it answers. It refuses one that listens anywhere but on loopback.
func (e *Env) Start(ctx context.Context, s *Server, dir string) (*Process, error) {
	if err := e.Install(ctx, s); err != nil {
		return nil, err
	}
	if s.cluster != nil {
		return e.startCluster(ctx, s, dir)
	}
	p, err := e.newProcess(s, dir)
	if err != nil {
		return nil, err
	}
	if err := e.Restart(ctx, s, p); err != nil {
		return nil, err
	}
	return p, nil
}

// newProcess chooses the ports and the scratch directory of a server that is not running yet.
func (e *Env) newProcess(s *Server, dir string) (_ *Process, err error) {
	p := &Process{Dir: dir}
	if p.scratch, err = os.MkdirTemp(e.Work, s.Name+"-"); err != nil {
		return nil, err
	}
	if p.ports, err = freePorts(3); err != nil {
		return nil, err
	}
	p.Addr = p.addr(0)
	return p, nil
}

// Restart runs a server that has ended again, on the same data and ports: Kafka remembers its address.
func (e *Env) Restart(ctx context.Context, s *Server, p *Process) error {
	p.pids, p.exits = nil, nil
	if err := p.start(ctx, e, s); err != nil {
		p.Kill()
		return p.Explain(fmt.Errorf("starting %s: %w", s.Name, err))
	}
	return nil
}

// Explain adds the end of the server's output to an error.
func (p *Process) Explain(err error) error {
	if p == nil || err == nil {
		return err
	}
	if p.Nodes != nil {
		for i, node := range p.Nodes {
			err = node.Explain(fmt.Errorf("%w\n-- node %d --", err, i))
		}
		return err
	}
	out, _ := os.ReadFile(p.file("output")) // err matters more
	return fmt.Errorf("%w\n%s", err, out[max(0, len(out)-6000):])
}

func (p *Process) start(ctx context.Context, e *Env, s *Server) error {
	began, err := p.launch(ctx, e, s)
	if err != nil {
		return err
	}
	if err := p.await(ctx, s, began); err != nil {
		return err
	}
	p.StartTime = time.Since(began)
	return p.checkLoopback()
}

// launch starts the server's programs, and gives the time at which it began to.
func (p *Process) launch(ctx context.Context, e *Env, s *Server) (began time.Time, err error) {
	if err := errors.Join(ctx.Err(), os.MkdirAll(p.Dir, 0o755)); err != nil {
		return began, err
	}
	cmds, err := s.commands(ctx, e, p)
	if err != nil {
		return began, err
	}
	out, err := os.Create(p.file("output"))
	if err != nil {
		return began, err
	}
	defer func() { err = errors.Join(err, out.Close()) }() // the children write to their own copies
	began = time.Now()
	for _, cmd := range cmds {
		cmd.Stdout, cmd.Stderr, cmd.Dir = out, out, p.scratch
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
		if err := cmd.Start(); err != nil {
			return began, err
		}
		exit := make(chan struct{})
		p.pids, p.exits = append(p.pids, cmd.Process.Pid), append(p.exits, exit)
		go func() {
			_ = cmd.Wait() // it ends by a signal, or its output says why
			close(exit)
		}()
	}
	return began, nil
}

// await polls, less often as time passes, so that the wait neither blurs a quick start nor slows a long one.
func (p *Process) await(ctx context.Context, s *Server, began time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	for {
		conn, err := net.Dial("tcp", p.Addr)
		if err == nil {
			if err = errors.Join(conn.Close(), s.ping(ctx, p.Addr)); err == nil {
				return nil
			}
		}
		select {
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		case <-p.exits[len(p.exits)-1]:
			return ErrExited
		case <-time.After(time.Since(began) / 50):
		}
	}
}

// Kill ends the server and its children with SIGKILL, and waits for it.
func (p *Process) Kill() {
	for _, pid := range p.family() {
		_ = syscall.Kill(pid, syscall.SIGKILL) // it may have just gone
	}
	for _, exit := range p.exits {
		<-exit
	}
	for _, node := range p.Nodes {
		node.Kill()
	}
}

// Stop gives the server a moment to end by itself before killing it.
func (p *Process) Stop() {
	var nodes sync.WaitGroup
	for _, node := range p.Nodes {
		nodes.Go(node.Stop)
	}
	nodes.Wait()
	last := len(p.pids) - 1
	if last >= 0 && p.running(last) && syscall.Kill(p.pids[last], syscall.SIGTERM) == nil {
		select {
		case <-p.exits[last]:
		case <-time.After(5 * time.Second):
		}
	}
	p.Kill()
}

func (p *Process) running(i int) bool {
	select {
	case <-p.exits[i]:
		return false
	default:
		return true
	}
}

func (p *Process) file(name string) string { return filepath.Join(p.scratch, name) }
func (p *Process) port(i int) string       { return strconv.Itoa(p.ports[i]) }
func (p *Process) addr(i int) string       { return "127.0.0.1:" + p.port(i) }

// configure writes a file of settings and gives its path.
func (p *Process) configure(name, text string) (string, error) {
	return p.file(name), os.WriteFile(p.file(name), []byte(text), 0o644)
}

func freePorts(n int) (ports []int, err error) {
	for range n {
		var ln *net.TCPListener
		if ln, err = net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}); err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, ln.Close()) }() // held until all are chosen, so that they differ
		ports = append(ports, ln.Addr().(*net.TCPAddr).Port)
	}
	return ports, nil
}

func one(cmd *exec.Cmd) []*exec.Cmd { return []*exec.Cmd{cmd} }
