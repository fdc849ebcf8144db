package explain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// compareDisks says what a power cut did to each file that it changed.
func compareDisks(before, after *simfs.FS) (events []event) {
	paths := slices.Concat(before.Files("/"), after.Files("/"))
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		fate := fateOf(path, before, after)
		if fate != "" {
			events = append(events, event{Kind: kindDisk, Text: path + ": " + fate})
		}
	}
	if len(events) == 0 {
		return []event{{Kind: kindDisk, Text: "Every file is as the broker left it."}}
	}
	return append(events, event{Kind: kindDisk, Text: "Every other file is as the broker left it."})
}

// fateOf is empty for a file that is the same on both disks.
func fateOf(path string, before, after *simfs.FS) string {
	if !slices.Contains(after.Files("/"), path) {
		return "its name was not synced, and is gone"
	}
	if !slices.Contains(before.Files("/"), path) {
		return "its removal or renaming was not synced, so it is back"
	}
	written, err := readFile(before, path)
	if err != nil {
		return err.Error()
	}
	kept, err := readFile(after, path)
	if err != nil {
		return err.Error()
	}
	var fates []string
	if len(kept) != len(written) {
		fates = append(fates, fmt.Sprintf("it has %d bytes, and had %d", len(kept), len(written)))
	}
	common := min(len(written), len(kept))
	from, to := differingRange(written[:common], kept[:common])
	if from < to {
		fates = append(fates, fmt.Sprintf("bytes %d to %d are not all as they were written", from, to))
	}
	return strings.Join(fates, "; ")
}

// readFile reads from a copy of the disk, so that the reading is not one of the broker's operations.
func readFile(disk *simfs.FS, path string) ([]byte, error) {
	snapshot := disk.Kill()
	snapshot.SetDescriptors(0)
	return vfs.ReadFile(snapshot, path)
}

// differingRange is the smallest range that holds every difference. The shorter slice is taken to end in zeros.
func differingRange(a, b []byte) (from, to int) {
	to = max(len(a), len(b))
	for from < to && byteAt(a, from) == byteAt(b, from) {
		from++
	}
	for from < to && byteAt(a, to-1) == byteAt(b, to-1) {
		to--
	}
	return from, to
}

func byteAt(data []byte, i int) byte {
	if i < len(data) {
		return data[i]
	}
	return 0
}
