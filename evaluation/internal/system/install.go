package system

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
)

const (
	natsVersion   = "v2.15.3"
	rabbitVersion = "4.2.5"
	redisVersion  = "8.8.0"
)

// Env is where things are on this machine.
type Env struct {
	Root  string // the clone
	Cache string // installed peers
	Work  string // removed after the run
	// Profiles, if set, is where Weir's servers write CPU profiles.
	Profiles string
	// Restarts tunes Kafka to start again quickly after a crash, at a cost in speed.
	Restarts bool
	// Before is the commit that weir-before is built from.
	Before string

	versions  map[string]string
	installed []*Server
}

// Install makes sure of a server's programs. It installs no service and needs no root.
func (e *Env) Install(ctx context.Context, s *Server) error {
	if slices.Contains(e.installed, s) {
		return nil
	}
	versions, err := s.install(ctx, e)
	if err != nil {
		return fmt.Errorf("installing %s: %w", s.Name, err)
	}
	maps.Copy(e.Versions(), versions)
	e.installed = append(e.installed, s)
	return nil
}

// Versions are those of all that has been installed, and of its clients.
func (e *Env) Versions() map[string]string {
	if e.versions == nil {
		e.versions = map[string]string{"go": runtime.Version()}
	}
	return e.versions
}

// conda installs one package of conda-forge, and what it needs, in a directory of its own.
func (e *Env) conda(ctx context.Context, name, version string) error {
	dir := e.condaDir(name, version)
	done := filepath.Join(dir, ".installed")
	if exists(done) {
		return nil
	}
	if _, err := exec.LookPath("micromamba"); err != nil {
		return fmt.Errorf("%s comes from conda-forge: put micromamba on the PATH, or leave it out with -systems", name)
	}
	_, err := run(exec.CommandContext(ctx, "micromamba", "create", "--quiet", "--yes", "--prefix", dir,
		"--override-channels", "--channel", "conda-forge", name+"="+version))
	if err != nil {
		return err
	}
	return os.WriteFile(done, nil, 0o644)
}

func (e *Env) condaDir(name, version string) string { return filepath.Join(e.Cache, name+"-"+version) }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// run gives all that a command prints.
func run(cmd *exec.Cmd) (string, error) {
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, out)
	}
	return string(out), nil
}

// firstMatch is the first group that pattern finds in text.
func firstMatch(pattern, text string) string {
	if m := regexp.MustCompile(pattern).FindStringSubmatch(text); m != nil {
		return m[1]
	}
	return "unknown"
}

// linked is the version of a module in this program.
func linked(module string) string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, dep := range info.Deps {
			if dep.Path == module {
				return dep.Version
			}
		}
	}
	return "unknown"
}
