package commitlog

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/vfs"
)

func TestMarksOutOfOrderPanic(t *testing.T) {
	sound := marks{start: 1, synced: Mark{Offset: 2, Pos: 100}, written: Mark{Offset: 3, Pos: 150}, next: Mark{Offset: 4}, acked: 3, unsynced: 50}
	sound.checkOrder()
	for invariant, breach := range map[string]func(*marks){
		"start <= synced":   func(m *marks) { m.start = 3 },
		"synced <= written": func(m *marks) { m.synced.Offset = 4 },
		"written <= next":   func(m *marks) { m.next.Offset = 2 },
		"acked <= written":  func(m *marks) { m.acked = 4 },
		"unsynced covers":   func(m *marks) { m.unsynced = 49 },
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
