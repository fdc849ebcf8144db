package system

import (
	"context"
	"errors"
	"os/exec"
	"strconv"
	"strings"
	"testing"
)

func TestMain(m *testing.M) {
	RunChild()
	m.Run()
}

func TestKillLeavesNoProcess(t *testing.T) {
	s, err := Named("floor")
	if err != nil {
		t.Fatal(err)
	}
	env := &Env{Work: t.TempDir()}
	p, err := env.Start(t.Context(), s.Server, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	pid := p.pids[0]
	if now, _ := p.Memory(); now == 0 {
		t.Error("a running server has no memory")
	}
	p.Kill()
	if exists("/proc/" + strconv.Itoa(pid)) {
		t.Error("it is still there")
	}
}

func TestAServerThatGivesUpIsQuoted(t *testing.T) {
	s := &Server{
		Name:    "quitter",
		install: func(context.Context, *Env) (map[string]string, error) { return nil, nil },
		ping:    func(context.Context, string) error { return errors.New("not it") },
		commands: func(context.Context, *Env, *Process) ([]*exec.Cmd, error) {
			return one(exec.Command("sh", "-c", "echo bad setting; exit 1")), nil
		},
	}
	_, err := (&Env{Work: t.TempDir()}).Start(t.Context(), s, t.TempDir())
	if !errors.Is(err, ErrExited) || !strings.Contains(err.Error(), "bad setting") {
		t.Errorf("got %v", err)
	}
}
