// Package compare is the command that measures Weir beside its peers.
package compare

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weir/evaluation/internal/result"
	"github.com/weirmq/weir/evaluation/internal/system"
)

type options struct {
	systems, workloads string
	rounds             int
	duration, warm     time.Duration
	out, dir, profile  string
	before             string
	backlogGB          float64
	verbose            bool
}

// lastWithoutClusters is the last commit that had no code for clusters.
const lastWithoutClusters = "9ad289e"

// What a figure depends on, as git pathspecs. A run without Weir depends on the harness alone.
var (
	allSources     = []string{"*.go", "*go.mod", ":!*_test.go", ":!evaluation/internal/report"}
	harnessSources = []string{"evaluation/internal", "internal/crash/powercut", ":!*_test.go", ":!evaluation/internal/report"}
)

// Main runs the command.
func Main(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	root, err := result.Root()
	if err != nil {
		return err
	}
	if len(args) > 0 && args[0] == "record" {
		return record(ctx, root, args[1:], stderr)
	}
	o, names, err := parse(args, stderr)
	if err != nil {
		return err
	}
	steps, err := plan(names, o.systems, o.workloads)
	if err != nil {
		return err
	}
	r := &runner{options: o, progress: stderr, running: map[*system.Server]*system.Process{}, styles: map[[2]string]string{}}
	r.run.Suite = suiteOf(names[0])
	if err := r.inWorkDir(ctx, root, steps, commandLine(append([]string{"go", "run", "-C", "evaluation", "./cmd/compare"}, args...))); err != nil {
		return err
	}
	r.run.Finish()
	r.run.Verdicts = r.run.Judge()
	if o.out != "" {
		err = result.Write(o.out, r.run)
	}
	if failures := r.run.Failures(); len(failures) > 0 {
		err = errors.Join(err, fmt.Errorf("%d of %d measurements failed", len(failures), len(r.run.Samples)))
	}
	return errors.Join(printRun(stdout, &r.run), err)
}

func parse(args []string, stderr io.Writer) (o options, names []string, _ error) {
	flags := flag.NewFlagSet("compare", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.StringVar(&o.systems, "systems", "*", "only these `patterns`, such as 'weir-*,floor'")
	flags.StringVar(&o.workloads, "workloads", "*", "only these `patterns`, such as '16x*,together'")
	flags.IntVar(&o.rounds, "rounds", 3, "measurements of each cell, or power cuts of each system")
	flags.DurationVar(&o.duration, "duration", time.Second, "length of one measurement")
	flags.DurationVar(&o.warm, "warm", 20*time.Second, "work for each JVM before it is measured")
	flags.StringVar(&o.before, "before", lastWithoutClusters, "build weir-before from this `commit`")
	flags.Float64Var(&o.backlogGB, "backlog", 5, "`gigabytes` that a new node has to catch up with")
	flags.StringVar(&o.out, "out", "", "write JSON to this `file`")
	flags.StringVar(&o.dir, "dir", os.TempDir(), "keep the servers' data under this `directory`, on the disk to be measured")
	flags.StringVar(&o.profile, "profile", "", "write CPU profiles of Weir's server and of the clients to this `directory`")
	flags.BoolVar(&o.verbose, "v", false, "print each measurement as it is made")
	flags.Usage = func() {
		say(stderr, "Usage: compare [flags] [PART...]\n       compare record FILE COMMAND [ARG...]\n")
		listParts(stderr, "Parts (by default all but cuts, which needs root, and takeover)", standardParts)
		listParts(stderr, "Parts of the steady state (\""+steadyAlias+"\" names all but long, and restart, which needs root)", steadyParts)
		listParts(stderr, "Parts for queues of jobs (\""+jobsAlias+"\" names them all)", jobParts)
		listParts(stderr, "Parts for three nodes (\""+clusterAlias+"\" names them all)", clusterParts)
		say(stderr, "\nSystems: %s\nWorkloads: %s\n\n", strings.Join(systemNames(), " "), strings.Join(workloadNames(), " "))
		flags.PrintDefaults()
	}
	if err := flags.Parse(args); err != nil {
		return o, nil, err
	}
	if o.rounds < 1 || o.duration < 10*time.Millisecond {
		return o, nil, errors.New("-rounds must be at least 1, and -duration at least 10ms")
	}
	if flags.NArg() == 0 {
		return o, speedParts, nil
	}
	for _, name := range flags.Args() {
		switch name {
		case steadyAlias:
			names = append(names, shortSteadyParts...)
		case jobsAlias:
			names = append(names, namesOf(jobParts)...)
		case clusterAlias:
			names = append(names, namesOf(clusterParts)...)
		default:
			names = append(names, name)
		}
	}
	return o, names, nil
}

func listParts(w io.Writer, title string, parts []part) {
	say(w, "\n%s:\n", title)
	for _, p := range parts {
		for _, e := range p.entries {
			say(w, "  %-10s %s on %s\n", p.name, e.workloads, e.systems)
		}
	}
}

// inWorkDir installs all that the steps need before it measures anything, and leaves no data behind.
func (r *runner) inWorkDir(ctx context.Context, root string, steps []step, command string) (err error) {
	cache, err1 := os.UserCacheDir()
	dir, err2 := filepath.Abs(r.dir)
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	work, err := os.MkdirTemp(dir, "weir-eval-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(work)) }()
	r.env = &system.Env{Root: root, Cache: filepath.Join(cache, "weir-eval"), Work: work, Before: r.before}

	sources := harnessSources
	for _, s := range allSystems() {
		if !slices.ContainsFunc(steps, func(st step) bool { return st.has(s.Name) }) {
			continue
		}
		r.run.Systems = append(r.run.Systems, s.System)
		if s.Server == nil {
			continue
		}
		if strings.HasPrefix(s.Server.Name, "weir") {
			sources = allSources
		}
		if err := r.env.Install(ctx, s.Server); err != nil {
			return err
		}
	}
	r.run.Provenance, r.run.Versions = result.Describe(command, work, root, sources...), r.env.Versions()
	if r.profile == "" {
		return r.carryOut(ctx, steps)
	}
	return r.profiled(func() error { return r.carryOut(ctx, steps) })
}

func (st step) has(name string) bool {
	return slices.ContainsFunc(st.systems, func(s system.System) bool { return s.Name == name })
}

func (r *runner) profiled(do func() error) (err error) {
	if r.env.Profiles, err = filepath.Abs(r.profile); err != nil {
		return err
	}
	if err := os.MkdirAll(r.profile, 0o755); err != nil {
		return err
	}
	return system.Profile(filepath.Join(r.profile, "client.prof"), do)
}

var plainWord = regexp.MustCompile(`^[\w./=,:@-]+$`)

// commandLine quotes args for a shell. Of an absolute path it keeps only the last name.
func commandLine(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		if name, value, ok := strings.Cut(arg, "="); ok && filepath.IsAbs(value) {
			arg = name + "=" + filepath.Base(value)
		} else if filepath.IsAbs(arg) {
			arg = filepath.Base(arg)
		}
		if !plainWord.MatchString(arg) {
			arg = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
		words[i] = arg
	}
	return strings.Join(words, " ")
}
