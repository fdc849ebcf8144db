// Package backup copies a running broker to a stream, and makes a data
// directory from such a copy.
//
// The stream is a tar file, so that it can be listed, with these entries in order:
//
//	weir-backup                           an empty envelope: the format's version
//	commits                               batches of __offsets entries; may repeat
//	queues                                a batch of __queues entries; may repeat
//	dates                                 envelopes: the true dates of records, if the clock has been wrong
//	scheduled/next                        an envelope: an id above all that were given out
//	scheduled/records                     a batch of __scheduled entries; may repeat
//	topics/ID-NAME.topic/settings         as in the data directory
//	topics/ID-NAME.topic/P/start          an envelope: the oldest retained offset, and 1 if any segment is compressed
//	topics/ID-NAME.topic/P/OFFSET.batches batches as stored; may repeat
//	topics/ID-NAME.topic/deleted          empty; only if the topic went meanwhile
//	end                                   an envelope: the CRC-32C of all before it
//
// Commits are captured before any log, so no commit is past the end of its log,
// and whatever a group wrote before it committed is in the backup too. Queues and
// scheduled records come before the topics for the same reason.
//
// Copying the files themselves was rejected: it would copy damage unnoticed,
// and a restore would have to trust the paths in the archive. As it is, a name
// is only ever parsed, and a restore makes its own.
package backup

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
)

const (
	firstName     = "weir-backup"
	commitsName   = "commits"
	startName     = "start"
	deletedName   = "deleted"
	endName       = "end"
	batchesSuffix = ".batches"

	firstMagic = "WBAK"
	startMagic = "WSTA"
	endMagic   = "WEND"

	bufferBytes = 64 << 10
	smallEntry  = 64 << 10 // the most that an entry other than batches may hold
	tarBlock    = 512
)

// checksum is the CRC-32C of what has been written to it.
type checksum uint32

func (c *checksum) Write(b []byte) (int, error) {
	*c = checksum(record.Checksum(uint32(*c), b))
	return len(b), nil
}

func (c *checksum) seal() []byte { return envelope.SealInts(endMagic, int64(*c)) }

type archiveWriter struct {
	buf  *bufio.Writer
	tar  *tar.Writer
	sum  checksum
	time time.Time
}

func newArchiveWriter(w io.Writer) *archiveWriter {
	a := &archiveWriter{buf: bufio.NewWriterSize(w, bufferBytes), time: time.Now()}
	a.tar = tar.NewWriter(io.MultiWriter(a.buf, &a.sum))
	return a
}

func (a *archiveWriter) begin(name string, size int64) error {
	return a.tar.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: a.time})
}

func (a *archiveWriter) add(name string, data []byte) error {
	err := a.begin(name, int64(len(data)))
	if err == nil {
		_, err = a.tar.Write(data)
	}
	return err
}

func (a *archiveWriter) finish() error {
	if err := a.begin(endName, int64(len(a.sum.seal()))); err != nil {
		return err
	}
	if _, err := a.tar.Write(a.sum.seal()); err != nil {
		return err
	}
	if err := a.tar.Close(); err != nil {
		return err
	}
	return a.buf.Flush()
}

var (
	errCutShort  = errors.New("the archive is cut short: copy it again, or take another backup")
	errNotBackup = errors.New("this is not an archive that `weir backup` wrote")
)

type archiveReader struct {
	raw   io.Reader
	tar   *tar.Reader
	sum   checksum
	batch bytes.Buffer
	name  string // of the present entry
	left  int64  // bytes of it that are unread
	taken time.Time
}

// openArchive reads the first entry, and stops before the second.
func openArchive(r io.Reader) (_ *archiveReader, err error) {
	buf := bufio.NewReaderSize(r, bufferBytes)
	a := &archiveReader{raw: buf}
	head, err := buf.Peek(len(firstName))
	switch {
	case err != nil:
		return nil, cutShort(err)
	case string(head) != firstName:
		return nil, errNotBackup
	}
	a.tar = tar.NewReader(io.TeeReader(a.raw, &a.sum))
	if err := a.next(); err != nil {
		return nil, err
	}
	if a.name != firstName {
		return nil, errNotBackup
	}
	data, err := a.small()
	if err == nil {
		_, err = envelope.Open(firstMagic, data)
	}
	if err != nil {
		return nil, fmt.Errorf("the archive's first entry: %w", err)
	}
	return a, nil
}

func cutShort(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errCutShort
	}
	return err
}

// next moves to the next entry. There is always one, until the end entry.
func (a *archiveReader) next() error {
	h, err := a.tar.Next()
	switch {
	case errors.Is(err, tar.ErrHeader):
		return fmt.Errorf("the archive is damaged after its entry %.300q: %w", a.name, err)
	case err != nil:
		return cutShort(err)
	case !filepath.IsLocal(h.Name):
		return fmt.Errorf("the archive has the path %.300q, which is outside its directory", h.Name)
	case h.Typeflag != tar.TypeReg:
		return fmt.Errorf("the archive's entry %.300q is not a plain file, so `weir backup` did not write it", h.Name)
	}
	a.name, a.left, a.taken = h.Name, h.Size, h.ModTime
	return nil
}

// small returns the whole of the present entry.
func (a *archiveReader) small() ([]byte, error) {
	if a.left > smallEntry {
		return nil, fmt.Errorf("it claims %d bytes", a.left)
	}
	data, err := io.ReadAll(a.tar)
	return data, cutShort(err)
}

// batches checks each batch of the present entry, and lends it to visit.
func (a *archiveReader) batches(visit func(record.Batch) error) error {
	for a.left > 0 {
		// The buffer grows with what arrives, not with what is claimed.
		a.batch.Reset()
		if err := a.take(record.HeaderSize); err != nil {
			return err
		}
		if err := a.take(record.Batch(a.batch.Bytes()).Size() - record.HeaderSize); err != nil {
			return err
		}
		b := record.Batch(a.batch.Bytes())
		if isGap := b.IsGap() && bytes.Equal(b, record.Gap(b.Offset(), b.Time(), int(b.Count()))); !isGap {
			if err := record.Check(b, limits.FrameCeiling); err != nil {
				return fmt.Errorf("it is damaged: %w", err)
			}
		}
		if err := visit(b); err != nil {
			return err
		}
	}
	return nil
}

func (a *archiveReader) take(n int64) error {
	if n < 0 || n > min(a.left, limits.FrameCeiling) {
		return errors.New("it is damaged: a batch has an impossible length")
	}
	a.left -= n
	_, err := io.CopyN(&a.batch, a.tar, n)
	return cutShort(err)
}

// finish checks the end entry, and that tar's closing zeros and nothing else follow.
func (a *archiveReader) finish() error {
	want := int64(a.sum)
	got, err := a.small()
	if err != nil {
		return err
	}
	if sum, err := envelope.OpenInts(endMagic, got, 1); err != nil || sum[0] != want {
		return errors.New("the archive is damaged or was altered: its checksum does not match")
	}
	missing := 3*tarBlock - len(got)
	for buf := make([]byte, tarBlock); ; {
		n, err := a.raw.Read(buf)
		missing = max(0, missing-n)
		switch {
		case slices.ContainsFunc(buf[:n], func(b byte) bool { return b != 0 }):
			return errors.New("the archive is damaged, or has other data after its end")
		case errors.Is(err, io.EOF) && missing == 0:
			return nil
		case err != nil:
			return cutShort(err)
		}
	}
}
