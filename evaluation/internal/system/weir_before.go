package system

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/weirmq/weir/evaluation/internal/result"
)

// weirBefore is weir-sync as an earlier commit builds it. Its client is this checkout's.
func weirBefore() System {
	commands := func(_ context.Context, e *Env, p *Process) ([]*exec.Cmd, error) {
		return one(exec.Command(e.earlierWeir(), "serve", "--data", p.Dir, "--metrics", p.addr(2), "--listen", p.Addr)), nil
	}
	return System{
		System: describe("weir-before", "weir-sync, built from an earlier commit", result.SurvivesCut),
		Server: &Server{Name: "weir-before", install: buildEarlierWeir, commands: commands, ping: pingWeir},
		Client: func(addr string) Client { return weirClient{addr, "sync"} },
	}
}

func (e *Env) earlierWeir() string { return filepath.Join(e.Work, "bin", "weir-before") }

// buildEarlierWeir builds the commit Env.Before, with the flags that buildWeir has.
func buildEarlierWeir(ctx context.Context, e *Env) (map[string]string, error) {
	commit, err := run(exec.CommandContext(ctx, "git", "-C", e.Root, "rev-parse", "--verify", "--short=12", "--end-of-options", e.Before+"^{commit}"))
	if err != nil {
		return nil, err
	}
	commit = strings.TrimSpace(commit)
	source, err := os.MkdirTemp(e.Work, "source-")
	if err != nil {
		return nil, err
	}
	archive := filepath.Join(source, "source.tar")
	for _, cmd := range []*exec.Cmd{
		exec.CommandContext(ctx, "git", "-C", e.Root, "archive", "--output", archive, commit),
		exec.CommandContext(ctx, "tar", "-x", "-f", archive, "-C", source),
		weirBuild(ctx, source, e.earlierWeir()),
	} {
		if _, err := run(cmd); err != nil {
			return nil, err
		}
	}
	return map[string]string{"weir-before": commit}, nil
}
