package cli

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/weirmq/weir/test/testport"
)

// patience bounds every wait for something that should happen at once.
const patience = 2 * time.Minute

// TestMain puts this binary on the PATH as weir, so that tests run real processes.
func TestMain(m *testing.M) {
	// Otherwise each process built with -race sleeps for a second as it exits.
	if err := errors.Join(os.Setenv("GORACE", "atexit_sleep_ms=0"), flag.Set("rapid.seed", "1")); err != nil {
		panic(err)
	}
	testscript.Main(m, map[string]func(){"weir": func() { os.Exit(Main()) }})
}

// TestScripts runs testdata/script, with these commands beside the usual ones:
//
//	serve [FLAG...]        start a broker on ./data, and set WEIR_BROKER, METRICS and KAFKA;
//	                       after a halt, it has the same WEIR_BROKER again
//	halt [-kill]           stop it, want exit code 0, and leave its log in serve.log
//	exits CODE PROGRAM...  run a program, and want that exit code
//	await REGEXP PROGRAM...  run a program until its output matches
func TestScripts(t *testing.T) {
	needUnix(t)
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			env.Values[scriptBroker{}] = new(scriptBroker)
			// A script that starts no broker must not find one at the default address.
			env.Setenv("WEIR_BROKER", "127.0.0.1:1")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"serve": scriptServe, "halt": scriptHalt, "exits": scriptExits, "await": scriptAwait,
		},
	})
}

func needUnix(t *testing.T) {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("needs sh and signals")
	}
}

// scriptBroker is the broker that a script last started.
type scriptBroker struct{ *brokerProcess }

func scriptServe(ts *testscript.TestScript, _ bool, args []string) {
	current := ts.Value(scriptBroker{}).(*scriptBroker)
	listen := testport.Next()
	if current.brokerProcess != nil {
		listen = current.addr
	}
	b, err := startBroker(ts.MkAbs("."), listen, args...)
	ts.Check(err)
	ts.Defer(b.kill)
	current.brokerProcess = b
	ts.Setenv("WEIR_BROKER", b.addr)
	ts.Setenv("METRICS", b.metrics)
	ts.Setenv("KAFKA", b.kafka)
}

func scriptHalt(ts *testscript.TestScript, _ bool, args []string) {
	b := ts.Value(scriptBroker{}).(*scriptBroker)
	if len(args) > 0 && args[0] == "-kill" {
		b.kill()
	} else {
		ts.Check(b.stop())
	}
	ts.Check(os.WriteFile(ts.MkAbs("serve.log"), []byte(b.stderr.String()), 0o600))
}

func scriptExits(ts *testscript.TestScript, _ bool, args []string) {
	want, err := strconv.Atoi(args[0])
	ts.Check(err)
	got := 0
	err = ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if got != want {
		ts.Fatalf("exit code %d, want %d", got, want)
	}
}

func scriptAwait(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	if !eventually(func() bool {
		return ts.Exec(args[1], args[2:]...) == nil && pattern.MatchString(ts.ReadFile("stdout"))
	}) {
		ts.Fatalf("the output never matched %s", args[0])
	}
}

// eventually polls, for conditions in other processes that give no signal.
func eventually(condition func() bool) bool {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if condition() {
			return true
		}
	}
	return false
}

// capture is output that can be read while a process writes it.
type capture struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (c *capture) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.text.Write(p)
}

func (c *capture) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.text.String()
}

// process is a running weir.
type process struct {
	cmd            *exec.Cmd
	stdout, stderr capture
	exited         chan struct{}
	err            error // set before exited is closed
}

// startProcess captures the streams that cmd leaves unset.
func startProcess(cmd *exec.Cmd) (*process, error) {
	p := &process{cmd: cmd, exited: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		p.err = cmd.Wait()
		close(p.exited)
	}()
	return p, nil
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// wait returns an error unless the process exits 0.
func (p *process) wait() error {
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.kill()
	}
	if p.err != nil {
		return fmt.Errorf("%v: %w\n%s", p.cmd.Args, p.err, &p.stderr)
	}
	return nil
}

func (p *process) stop() error {
	return errors.Join(p.cmd.Process.Signal(syscall.SIGTERM), p.wait())
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have exited already
	<-p.exited
}

// brokerProcess is a running weir serve.
type brokerProcess struct {
	*process
	addr, metrics, kafka string
}

var readyLine = regexp.MustCompile(`msg=ready listen=(\S+) metrics=(\S+) kafka=(\S+) `)

// startBroker runs a broker on dir/data and waits until it is ready.
func startBroker(dir, listen string, flags ...string) (*brokerProcess, error) {
	cmd := exec.Command("weir", append([]string{"serve", "--data", "data", "--listen", listen, "--metrics", "off"}, flags...)...)
	cmd.Dir = dir
	p, err := startProcess(cmd)
	if err != nil {
		return nil, err
	}
	var ready []string
	eventually(func() bool {
		ready = readyLine.FindStringSubmatch(p.stderr.String())
		return ready != nil || !p.running()
	})
	if ready == nil {
		p.kill()
		return nil, fmt.Errorf("the broker did not start:\n%s", &p.stderr)
	}
	return &brokerProcess{p, ready[1], ready[2], ready[3]}, nil
}
