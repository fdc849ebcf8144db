package clustersim

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
)

// damage cuts a machine's power, and harms some of its logs or topics while it is down.
func (w *world) damage(m *machine) bool {
	m.cutPower()
	w.after(w.aWhile(), m.start)
	harmed := false
	for range 1 + w.rand.IntN(3) {
		if segments := m.segments(pick(w, "", orders, ring)); len(segments) > 0 && m.id != 0 {
			m.harm(pick(w, segments...))
			harmed = true
		}
	}
	return harmed
}

// damageRunning spoils a topic's segment under a running node, which finds out only when it reads there.
func (w *world) damageRunning(m *machine) bool {
	segments := m.segments(datadir.TopicsName)
	if len(segments) == 0 || m.proc == nil {
		return false
	}
	m.flipByte(pick(w, segments...), w.rand.Int64())
	return true
}

// harm damages a segment, or the partition or topic that it is in.
func (m *machine) harm(segment string) {
	w := m.w
	partition := filepath.Dir(segment)
	topic := filepath.Dir(partition)
	switch n := w.rand.IntN(8); {
	case n == 0:
		m.lose(segment)
	case n == 1:
		m.lose(partition)
	case n == 2:
		m.lose(filepath.Join(partition, commitlog.CheckpointName))
	case n == 3 && topic != dataDir:
		m.lose(topic)
	case n == 4 && topic != dataDir:
		m.flipByte(filepath.Join(topic, datadir.SettingsName), w.rand.Int64())
	default:
		m.flipByte(segment, w.rand.Int64())
	}
}

// segments lists the segments whose paths contain some text, oldest first within each log.
func (m *machine) segments(text string) []string {
	return slices.DeleteFunc(m.disk.Files(dataDir), func(path string) bool {
		return !strings.Contains(path, text) || !strings.HasSuffix(path, commitlog.SegmentSuffix) && !commitlog.IsCompressed(path)
	})
}

// lose removes a file or a directory for good.
func (m *machine) lose(path string) {
	m.w.tracef("%s loses %s", m.name, path)
	m.w.must(m.disk.RemoveAll(path))
	m.w.must(m.disk.SyncDir(filepath.Dir(path)))
}

// flipByte spoils the byte at a position, which is taken modulo the file's size.
func (m *machine) flipByte(path string, pos int64) {
	w := m.w
	size, err := m.disk.Size(path)
	if err != nil || size == 0 { // a crash has left the topic half made
		return
	}
	pos %= size
	w.tracef("%s has byte %d of %s flipped", m.name, pos, path)
	f, err := m.disk.Edit(path)
	w.must(err)
	var b [1]byte
	_, err = f.ReadAt(b[:], pos)
	w.must(err)
	_, err = f.WriteAt([]byte{^b[0]}, pos)
	w.must(err)
	w.must(f.Sync())
	w.must(f.Close())
}
