package commitlog

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/vfs"
)

// A file of the journal is a header and then frames, back to back. The header is an envelope
// around the index of the first frame and the file's tag. That index also names the file.
//
// A kept file has the same form. It holds those runs of a dropped file that their
// logs could not take, so its indexes have breaks.
const (
	JournalSuffix     = ".journal"
	KeptSuffix        = ".kept"
	journalMagic      = "WJNL"
	journalHeaderSize = envelope.Overhead + 16
)

// journalFile is what is known of one file.
type journalFile struct {
	path string
	base int64 // the index of its first frame
	end  int64 // the index after its last synced frame
	kept bool
	// unreadable says that the file lies on a bad sector, and must not be used again.
	unreadable bool
	// needed lists the logs that have batches in this file beyond their checkpoints, with the
	// offset at which each log's batches end. The file may be dropped once needed is empty.
	needed map[LogID]int64
}

func newJournalFile(dir string, base int64, kept bool) *journalFile {
	suffix := JournalSuffix
	if kept {
		suffix = KeptSuffix
	}
	path := filepath.Join(dir, fmt.Sprintf("%020d%s", base, suffix))
	return &journalFile{path: path, base: base, end: base, kept: kept, needed: map[LogID]int64{}}
}

// parseJournalName undoes newJournalFile for a name in the journal's directory.
func parseJournalName(dir, name string) (*journalFile, bool) {
	suffix := filepath.Ext(name)
	digits := strings.TrimSuffix(name, suffix)
	base, err := strconv.ParseUint(digits, 10, 63)
	if err != nil || len(digits) != 20 || suffix != JournalSuffix && suffix != KeptSuffix {
		return nil, false
	}
	return newJournalFile(dir, int64(base), suffix == KeptSuffix), true
}

// note records that the file holds a frame.
func (f *journalFile) note(frame Frame) {
	for run := range frame.Runs() {
		f.needed[run.Log] = run.End
	}
	f.end = frame.Index + 1
}

func newTag() uint64 {
	var tag [8]byte
	_, _ = rand.Read(tag[:]) // it never fails
	return be.Uint64(tag[:])
}

func journalHeader(base int64, tag uint64) []byte {
	return envelope.SealInts(journalMagic, base, int64(tag))
}

// readJournalFile calls read with a reader of a file's frames. If the file's header is bad, the
// frames can still be read, as long as the first frame's copy of the tag is good.
func readJournalFile(fsys vfs.FS, path string, read func(r *frameReader, badHeader bool) error) (err error) {
	size, err := fsys.Size(path)
	if err != nil {
		return err
	}
	file, err := fsys.Open(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	start := make([]byte, 512) // large enough to recognise a newer release's header
	r := &frameReader{file: vfs.Salvager{File: file}, size: size, pos: journalHeaderSize, tag: start[journalHeaderSize+frameTagPos:][:8]}
	if _, err := r.file.ReadAt(start, 0); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	fields, err := envelope.OpenInts(journalMagic, start, 2)
	if errors.Is(err, envelope.ErrNewer) {
		return fmt.Errorf("%s was %w", path, err)
	}
	if err == nil {
		r.tag = be.AppendUint64(nil, uint64(fields[1]))
	}
	return errors.Join(read(r, err != nil), r.err)
}

// eachFrame calls visit with each frame that a survey found to be synced, or that was added since.
func (f *journalFile) eachFrame(fsys vfs.FS, end int64, visit func(Frame) error) error {
	return readJournalFile(fsys, f.path, func(r *frameReader, _ bool) error {
		for next := f.base; next < end; {
			frame, ok := r.next(next)
			if !ok || frame.Index >= end {
				break
			}
			if err := visit(frame); err != nil {
				return err
			}
			next = frame.Index + 1
		}
		return nil
	})
}

// ReadFrames calls visit with every frame that can be found in a file of the journal, under any name.
func ReadFrames(fsys vfs.FS, path string, visit func(Frame) error) error {
	return (&journalFile{path: path}).eachFrame(fsys, NoLimit, visit)
}

// eachRun is eachFrame, a run at a time.
func (f *journalFile) eachRun(fsys vfs.FS, end int64, visit func(Run) error) error {
	if end == f.base {
		return nil
	}
	return f.eachFrame(fsys, end, func(frame Frame) error {
		for run := range frame.Runs() {
			if err := visit(run); err != nil {
				return err
			}
		}
		return nil
	})
}
