//go:build linux

package edge

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A unit is the values of each setting in a unit's file, whatever their section.
type unit map[string][]string

// A service is a unit's process.
type service struct {
	cmd    *exec.Cmd
	exited chan struct{}
	err    error        // may be read once exited is closed,
	log    bytes.Buffer // and so may this
}

// systemctl does as much of systemd's work as the page asks for.
func (m *machine) systemctl(args []string) error {
	verb, name := strings.Join(args[:len(args)-1], " "), args[len(args)-1]
	isTimer := strings.HasSuffix(name, ".timer")
	file := name
	if !isTimer {
		file += ".service"
	}
	u, err := m.readUnit(file)
	switch {
	case err != nil:
		return err
	case verb == "enable --now" && len(u["WantedBy"]) == 0:
		return fmt.Errorf("%s cannot be enabled: it has no WantedBy", file)
	case verb == "enable --now" && isTimer:
		m.timers = append(m.timers, strings.TrimSuffix(name, ".timer"))
		return nil
	case verb == "enable --now" || verb == "start":
		return m.start(name, u)
	case verb == "stop":
		return m.stop(name)
	}
	return fmt.Errorf("the test does not know %q", verb)
}

func (m *machine) readUnit(file string) (unit, error) {
	text, err := os.ReadFile(m.path("etc/systemd/system/" + file))
	if err != nil {
		return nil, err
	}
	u := unit{}
	for _, line := range assignments(string(text)) {
		key, value, _ := strings.Cut(line, "=")
		u[key] = append(u[key], value)
	}
	return u, nil
}

// assignments returns the lines of the form NAME=VALUE.
func assignments(text string) []string {
	return slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool {
		return strings.HasPrefix(line, "#") || !strings.Contains(line, "=")
	})
}

// unitEnvironment lists a service's variables. A later one overrides an earlier one.
func (m *machine) unitEnvironment(u unit) ([]string, error) {
	env := m.environment()
	for _, assignment := range u["Environment"] {
		local, err := m.localize(assignment)
		if err != nil {
			return nil, err
		}
		env = append(env, local)
	}
	for _, setting := range u["EnvironmentFile"] {
		path, optional := strings.CutPrefix(setting, "-")
		text, err := os.ReadFile(m.path(path)) // which was localized as part of the script that wrote it
		if err != nil && (!optional || !errors.Is(err, fs.ErrNotExist)) {
			return nil, err
		}
		env = append(env, assignments(string(text))...)
	}
	return env, nil
}

// expand follows systemd's rules: $NAME alone is split into words, and ${NAME} is not.
func expand(commandLine string, env []string) (args []string) {
	values := map[string]string{}
	for _, assignment := range env {
		name, value, _ := strings.Cut(assignment, "=")
		values[name] = value
	}
	for word := range strings.FieldsSeq(commandLine) {
		expanded := os.Expand(word, func(name string) string { return values[name] })
		if strings.HasPrefix(word, "$") && !strings.HasPrefix(word, "${") {
			args = append(args, strings.Fields(expanded)...)
		} else {
			args = append(args, expanded)
		}
	}
	return args
}

// command makes a unit's state directories, and returns its ExecStart.
func (m *machine) command(u unit) (*exec.Cmd, error) {
	for _, dir := range u["StateDirectory"] {
		if err := os.MkdirAll(m.path("var/lib/"+dir), 0o700); err != nil {
			return nil, err
		}
	}
	env, err := m.unitEnvironment(u)
	if err != nil {
		return nil, err
	}
	commandLine, err := m.localize(u["ExecStart"][0])
	if err != nil {
		return nil, err
	}
	args := expand(commandLine, env)
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = m.root
	cmd.Env = env
	return cmd, nil
}

// start returns when systemd would, which depends on the unit's type.
func (m *machine) start(name string, u unit) error {
	if m.services[name] != nil {
		return fmt.Errorf("%s is running already", name)
	}
	cmd, err := m.command(u)
	if err != nil {
		return err
	}
	switch u["Type"][0] {
	case "oneshot":
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w: %s", name, err, out)
		}
		return nil
	case "notify":
		return m.launchAndAwaitReady(name, cmd)
	default:
		return m.launch(name, cmd)
	}
}

func (m *machine) launch(name string, cmd *exec.Cmd) error {
	s := &service{cmd: cmd, exited: make(chan struct{})}
	cmd.Stderr = &s.log
	if err := cmd.Start(); err != nil {
		return err
	}
	m.services[name] = s
	go func() {
		defer close(s.exited)
		s.err = cmd.Wait()
	}()
	return nil
}

func (m *machine) launchAndAwaitReady(name string, cmd *exec.Cmd) (err error) {
	socket := "@weir-edge-" + m.addr
	notices, err := net.ListenPacket("unixgram", socket)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, notices.Close()) }()
	cmd.Env = append(cmd.Env, "NOTIFY_SOCKET="+socket)
	if err := m.launch(name, cmd); err != nil {
		return err
	}
	ready := make(chan bool, 1)
	go func() {
		notice := make([]byte, 1024)
		n, _, _ := notices.ReadFrom(notice) // an error leaves the notice empty
		ready <- bytes.Contains(notice[:n], []byte("READY=1"))
	}()
	select {
	case ok := <-ready:
		if ok {
			return nil
		}
	case <-m.services[name].exited:
	case <-time.After(patience):
	}
	return errors.Join(fmt.Errorf("%s did not say that it is ready", name), m.stop(name))
}

// stop fails unless the service was running, and stops cleanly.
func (m *machine) stop(name string) error {
	s := m.services[name]
	if s == nil {
		return fmt.Errorf("%s was not started", name)
	}
	delete(m.services, name)
	err := s.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-s.exited:
	case <-time.After(patience):
		err = errors.Join(err, s.cmd.Process.Kill())
		<-s.exited
	}
	m.t.Logf("the log of %s:\n%s", name, &s.log)
	return errors.Join(err, s.err)
}

// stopServices stops the broker last, as the units' order has systemd do.
func (m *machine) stopServices() {
	names := slices.Sorted(maps.Keys(m.services))
	for _, name := range slices.Backward(names) {
		if err := m.stop(name); err != nil {
			m.t.Errorf("stopping %s: %v", name, err)
		}
	}
}
