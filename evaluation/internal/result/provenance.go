package result

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Provenance says where figures came from. It holds no path or name of the machine.
type Provenance struct {
	Command  string `json:"command"`
	Commit   string `json:"commit"`
	Date     string `json:"date"`
	Hardware string `json:"hardware"`

	began CPUTime
}

// Finish adds to the hardware how much of it a virtual machine's host withheld
// during the run, since that bounds what the figures are worth.
func (p *Provenance) Finish() {
	p.Hardware += fmt.Sprintf(", %.0f%% of CPU time stolen by the host", p.began.StolenSince())
}

// CPUTime is a reading of the first line of /proc/stat, whose eighth figure is steal.
type CPUTime struct{ all, stolen int64 }

// ReadCPUTime returns zeros if there is no such line.
func ReadCPUTime() (c CPUTime) {
	stat, _ := os.ReadFile("/proc/stat")
	var t [8]int64
	if _, err := fmt.Sscanf(string(stat), "cpu %d %d %d %d %d %d %d %d", &t[0], &t[1], &t[2], &t[3], &t[4], &t[5], &t[6], &t[7]); err != nil {
		return c
	}
	for _, n := range t {
		c.all += n
	}
	c.stolen = t[7]
	return c
}

// StolenSince is the percentage of CPU time that the host has withheld since the reading.
func (c CPUTime) StolenSince() float64 {
	now := ReadCPUTime()
	return 100 * float64(now.stolen-c.stolen) / float64(max(1, now.all-c.all))
}

// Describe gives the provenance of a command that keeps its data under dir.
// The commit is marked as modified if any of the sources, git pathspecs under root, differs from it.
func Describe(command, dir, root string, sources ...string) Provenance {
	commit := output(root, "git", "rev-parse", "--short=12", "HEAD")
	if commit == "" {
		commit = "unknown"
	} else if output(root, "git", append([]string{"status", "--porcelain", "--"}, sources...)...) != "" {
		commit += "-modified"
	}
	return Provenance{Command: command, Commit: commit, Date: time.Now().UTC().Format(time.DateOnly), Hardware: hardware(dir), began: ReadCPUTime()}
}

// Root finds the clone that holds the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "evaluation", "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.Join(errors.New("run this inside a clone of Weir"), err)
}

func hardware(dir string) string {
	cpu := runtime.GOARCH
	info, _ := os.ReadFile("/proc/cpuinfo") // without it the architecture has to do
	if m := regexp.MustCompile(`(?m)^model name\s*: (.+)$`).FindSubmatch(info); m != nil {
		cpu = string(m[1])
	}
	if strings.Contains(string(info), " hypervisor") {
		cpu += " (virtual)"
	}
	parts := []string{fmt.Sprintf("%d cores of %s", runtime.NumCPU(), cpu)}
	var system unix.Sysinfo_t
	if unix.Sysinfo(&system) == nil {
		parts = append(parts, fmt.Sprintf("%.0f GiB", float64(system.Totalram)*float64(system.Unit)/(1<<30)))
	}
	if fs := output(dir, "findmnt", "--noheadings", "--first-only", "--output=FSTYPE", "--target=."); fs != "" {
		parts = append(parts, fs)
	}
	release, _, _ := strings.Cut(output(dir, "uname", "-r"), "-")
	return strings.Join(append(parts, "Linux "+release), ", ")
}

// output is what a command prints, or nothing if it fails.
func output(dir, name string, args ...string) string {
	cmd := exec.Command(name, args...)
	cmd.Dir = dir
	out, err := cmd.Output()
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(out))
}
