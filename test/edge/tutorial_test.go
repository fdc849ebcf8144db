//go:build linux

package edge

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	firstThree = "boiler {\"celsius\":71.5}\nboiler {\"celsius\":71.9}\nfreezer {\"celsius\":-18.2}\n"
	inOutage   = "freezer {\"celsius\":-17.6}\n"
	afterSkip  = "boiler {\"celsius\":72.4}\n"
)

// A tutorial is a reader's two machines.
type tutorial struct {
	t           *testing.T
	box, centre *machine
}

func TestTutorial(t *testing.T) {
	if testing.Short() {
		t.Skip("it only drives other programs")
	}
	binary := filepath.Join(t.TempDir(), "weir")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", binary, "../../cmd/weir").CombinedOutput(); err != nil {
		t.Fatalf("building weir: %v\n%s", err, out)
	}
	centre := newMachine(t, binary)
	box := newMachine(t, binary)
	box.peer, centre.peer = centre, box
	box.centre, centre.centre = centre, centre
	tu := tutorial{t, box, centre}

	outcomes := tu.outcomes()
	blocks := readBlocks(t, "../../docs/edge.md")
	var printed string
	for i, b := range blocks {
		printed += tu.run(b)
		if i+1 < len(blocks) && blocks[i+1].heading == b.heading {
			continue
		}
		check := outcomes[b.heading]
		if check == nil {
			t.Fatalf("the test checks nothing of the section %q", b.heading)
		}
		t.Logf("the section %q printed:\n%s", b.heading, printed)
		check(printed)
		delete(outcomes, b.heading)
		printed = ""
	}
	for heading := range outcomes {
		t.Errorf("the page has no commands under %q", heading)
	}
}

func (tu tutorial) run(b block) string {
	switch b.where {
	case "# On the box":
		return tu.box.run(b.script)
	case "# At the centre":
		return tu.centre.run(b.script)
	case "# On both machines":
		return tu.box.run(b.script) + tu.centre.run(b.script)
	}
	tu.t.Fatalf("this block does not say where it runs:\n%s", b.script)
	return ""
}

// outcomes has a check for each section with commands, which is given what those printed.
func (tu tutorial) outcomes() map[string]func(printed string) {
	return map[string]func(string){
		"Install": func(string) {
			tu.want(tu.box.run("command -v weir"), tu.box.path("usr/local/bin/weir"))
		},
		"Take readings": func(string) {
			tu.want(tu.box.run("weir topic describe readings --format json"), `"retention_ms": 604800000`, `"compression": "zstd"`)
		},
		"Prepare the centre": func(string) {
			tu.want(tu.centre.run("! WEIR_TOKEN_FILE=site7.token weir topic create other"), "lacks the right")
		},
		"Forward": func(printed string) {
			tu.want(printed, slices.Collect(strings.Lines(firstThree))...)
			tu.wantAtCentre(firstThree)
		},
		"Watch the lag": func(printed string) {
			tu.want(printed, "LAG", "AGE", "weir_group_lag_seconds{", "topic=\"readings\"} 1\n", inOutage)
			tu.wantAtCentre(firstThree + inOutage)
		},
		"Check on a broker": func(printed string) { tu.want(printed, "site7") },
		"Find a device's readings": func(printed string) {
			tu.want(printed, "71.5", "71.9", "append_time")
			if strings.Contains(printed, "freezer") {
				tu.t.Errorf("another device's readings were printed:\n%s", printed)
			}
		},
		"Skip a reading":      func(string) { tu.wantAtCentre(firstThree + inOutage + afterSkip) },
		"Back up every night": func(string) { tu.checkBackup() },
		"Purge":               func(string) { tu.checkPurge() },
	}
}

func (tu tutorial) want(printed string, parts ...string) {
	tu.t.Helper()
	for _, part := range parts {
		if !strings.Contains(printed, part) {
			tu.t.Errorf("want %q in:\n%s", part, printed)
		}
	}
}

// wantAtCentre waits until the forwarder has no lag, and wants the centre to have just those readings.
func (tu tutorial) wantAtCentre(readings string) {
	tu.t.Helper()
	tu.box.await(`weir group describe uplink --format json | grep -c '"lag": 0,' || true`, "2\n")
	got := tu.centre.run("weir consume site7.readings -e -K ' '")
	if sortedLines(got) != sortedLines(readings) {
		tu.t.Errorf("the centre has:\n%swant:\n%s", got, readings)
	}
}

// checkBackup wants a compressed archive that has the readings, and that outlives a night with no broker.
func (tu tutorial) checkBackup() {
	if !slices.Equal(tu.box.timers, []string{"weir-backup"}) {
		tu.t.Errorf("the timers start %q", tu.box.timers)
	}
	const zstdMagic = "28 b5 2f fd"
	tu.want(tu.box.run("od -An -tx1 -N4 /var/lib/weir-backup/weir.tar.zst"), zstdMagic)
	tu.want(tu.box.run(`
		systemctl stop weir
		if systemctl start weir-backup; then exit 1; fi
		rm -r /var/lib/weir
		weir restore /var/lib/weir-backup/weir.tar.zst --data /var/lib/weir
		systemctl start weir
		weir consume readings -e -K ' '`), "boiler garbage\n", afterSkip)
}

// checkPurge wants an empty topic, from which forwarding goes on.
func (tu tutorial) checkPurge() {
	if left := tu.box.run("weir consume readings -e"); left != "" {
		tu.t.Errorf("the box still has:\n%s", left)
	}
	tu.box.run("echo 'door open' | weir produce readings -K ' '")
	tu.wantAtCentre(firstThree + inOutage + afterSkip + "door open\n")
}
