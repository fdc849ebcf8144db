package released

import (
	"bytes"
	"context"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/cluster"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
)

// snapshot is every name in a directory, with each file's contents.
func snapshot(t *testing.T, dir string) map[string]string {
	all := map[string]string{}
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var data []byte
		if err == nil && !entry.IsDir() {
			data, err = os.ReadFile(path)
		}
		all[path] = string(data)
		return err
	}))
	return all
}

// killedWithJournal is a directory as a kill leaves it, with records that only its journal holds.
func killedWithJournal(t *testing.T) string {
	running := copyOfData(t)
	b := open(t, running)
	topic, err := b.Topic("orders")
	check(t, err)
	for _, p := range topic.Partitions() {
		store(t, b, p, "journalled")
	}
	b.Upkeep() // so that nothing changes during the copy
	killed := filepath.Join(t.TempDir(), "data")
	check(t, os.CopyFS(killed, os.DirFS(running)))
	if files, _ := filepath.Glob(filepath.Join(datadir.JournalPath(killed), "*"+commitlog.JournalSuffix)); len(files) == 0 {
		t.Fatal("the journal is empty")
	}
	return killed
}

// grownFromVersion1 is a directory of format 1 that `weir cluster init` has made a node's.
func grownFromVersion1(t *testing.T) string {
	dir := copyOfData(t)
	_, err := cluster.Init(cluster.Place{Dir: dir, Peer: "127.0.0.1:0", Logger: quiet})
	check(t, err)
	return dir
}

// The release would not replay the journal, and would give acknowledged offsets out again.
func TestReleaseRefusesANewDirectoryAndChangesNothing(t *testing.T) {
	release := releasedBinary(t)
	fresh := filepath.Join(t.TempDir(), "data")
	b, err := broker.Open(broker.Config{Dir: fresh, Logger: quiet})
	check(t, err)
	check(t, b.Close())
	for _, dir := range []string{fresh, killedWithJournal(t), copyOfNode(t), grownFromVersion1(t)} {
		before := snapshot(t, dir)
		for _, args := range []string{"serve --listen 127.0.0.1:0 --metrics off", "verify", "repair --yes"} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			out, err := exec.CommandContext(ctx, release, append(strings.Fields(args), "--data", dir)...).CombinedOutput()
			cancel()
			if err == nil || !bytes.Contains(out, []byte("written by a newer Weir")) {
				t.Errorf("%s: %v\n%s", args, err, out)
			}
			if !maps.Equal(snapshot(t, dir), before) {
				t.Fatalf("%s has changed the directory", args)
			}
		}
	}
}
