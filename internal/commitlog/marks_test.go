package commitlog

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/vfs"
)

func TestMarksOutOfOrderPanic(t *testing.T) {
	at := func(n int64) Mark { return Mark{Offset: n, Pos: 50 * n} }
	sound := marks{start: 1, stored: at(2), written: at(3), synced: at(4), journalled: at(5), next: at(6), acked: 4}
	sound.checkOrder()
	for invariant, breach := range map[string]func(*marks){
		"start <= synced":            func(m *marks) { m.start = 5 },
		"stored <= synced":           func(m *marks) { m.synced = at(1) },
		"stored <= written":          func(m *marks) { m.stored = at(4) },
		"synced <= journalled":       func(m *marks) { m.synced.Pos = 251 },
		"journalled <= next":         func(m *marks) { m.next.Offset = 4 },
		"written <= next":            func(m *marks) { m.written = at(7) },
		"acked is written or synced": func(m *marks) { m.acked = 5 },
	} {
		t.Run(invariant, func(t *testing.T) {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, invariant) {
					t.Errorf("the panic is %q", got)
				}
			}()
			m := sound
			breach(&m)
			m.checkOrder()
		})
	}
}

// What a file says must never be able to cause that panic.
func TestCheckpointThatStartsPastTheEndStillOpens(t *testing.T) {
	r := newRig(t)
	r.fill(2, 1)
	disk := r.stop()
	foreign := Checkpoint{Start: 50, Synced: Mark{Pos: SegmentHeaderSize}}
	check(t, vfs.WriteFile(disk, filepath.Join(dir, CheckpointName), foreign.File()))
	r.reopen(disk).holds(2, 2)
}
