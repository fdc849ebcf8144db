package commitlog

import (
	"errors"
	"io/fs"
	"math"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

// Compressing a sealed segment takes these steps, and no producer or consumer waits for any of them:
//
//  1. The compressed file is written under a temporary name, read back and synced.
//  2. It is renamed, and the directory synced.
//  3. The log reads from it. Readers that have the plain file open go on using it.
//  4. The plain file is removed.
//
// A crash may leave both files. Recovery then keeps the plain file, and removes the compressed one.

const (
	// compressedSegmentBytes bounds the segments of a topic with compression, since the active one is always plain.
	compressedSegmentBytes = 6 << 20
	// compressRetry is how long a segment is left alone after a failure that may be temporary.
	compressRetry = time.Minute
	never         = time.Duration(math.MaxInt64)
)

// ErrGiveWay, returned by the proceed function of CompressNext, abandons a compression. The next
// call of CompressNext starts it again.
var ErrGiveWay = errors.New("compression has given way")

// RollToCompress seals an active segment that grew large before its topic had compression.
func (l *Log) RollToCompress(proceed func(needed int64) error) error {
	l.mu.Lock()
	oversized := l.isCompressing() && l.placed().Pos > compressedSegmentBytes
	l.mu.Unlock()
	if !oversized {
		return nil
	}
	if err := proceed(SegmentHeaderSize); err != nil {
		return err
	}
	return l.rollUnlessEmpty()
}

// CompressNext compresses the log's newest sealed segment that is plain, and reports whether
// there was such a segment. It calls proceed now and then, with how many more bytes the disk may
// need. proceed may wait for a short time, or return ErrGiveWay.
func (l *Log) CompressNext(c *Compressor, proceed func(needed int64) error) (found bool, err error) {
	l.compressMu.Lock()
	defer l.compressMu.Unlock()
	s, limit := l.nextToCompress()
	if s == nil {
		return false, nil
	}
	if err := proceed(limit.Pos); err != nil {
		return false, err
	}
	err = l.compress(c, s, limit, func(needed int64) error {
		if !l.wantsCompressed(s) {
			return errUnwanted
		}
		return proceed(needed)
	})
	switch {
	case err == nil, errors.Is(err, ErrGiveWay), errors.Is(err, vfs.ErrUnsure):
		return true, l.failIfUnsure(err)
	case errors.Is(err, errUnwanted), errors.Is(err, errForgotten), errors.Is(err, errClosed), errors.Is(err, errMisplaced):
		return false, nil
	case errors.Is(err, errNotIntact), errors.Is(err, errWouldNotShrink):
		s.plainUntil = never
		return true, nil
	}
	s.plainUntil = l.env.Clock.Mono() + compressRetry
	return true, err
}

// awaitCompression returns once no compression is under way. A compression stops soon after the
// log refuses appends.
func (l *Log) awaitCompression() {
	l.compressMu.Lock()
	defer l.compressMu.Unlock()
}

var errUnwanted = errors.New("the segment is no longer to be compressed")

// nextToCompress returns a sealed segment, and the mark at which it ends. The caller holds compressMu.
func (l *Log) nextToCompress() (*segment, Mark) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.isCompressing() {
		return nil, Mark{}
	}
	now := l.env.Clock.Mono()
	for i := len(l.segments) - 2; i >= 0; i-- {
		s, end := l.segments[i], l.segments[i+1].base
		if end > l.start && !IsCompressed(s.path) && s.plainUntil <= now {
			return s, Mark{Offset: end, Pos: s.size}
		}
	}
	return nil, Mark{}
}

// isCompressing reports whether the log should compress its segments. The caller holds mu.
func (l *Log) isCompressing() bool {
	return l.settings.Compression != settings.NoCompression && l.isInUse()
}

func (l *Log) wantsCompressed(s *segment) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.isCompressing() && l.has(s)
}

func (l *Log) compress(c *Compressor, s *segment, limit Mark, proceed func(int64) error) error {
	// The checkpoint must name a later segment, or recovery might take this one for the newest.
	if err := l.Checkpoint(); err != nil {
		return err
	}
	// The directory may have been moved just now, and its path may name another broker's files.
	if err := l.checkInPlace(l.activeSegment()); err != nil {
		return err
	}
	compressed := &segment{base: s.base, path: withSuffix(s.path, CompressedSuffix)}
	err := l.env.cache.acquire(l.env.FS, s)
	if errors.Is(err, fs.ErrNotExist) {
		l.report(lostSegment(s.path, s.base, limit.Offset))
		return errNotIntact
	}
	if err != nil {
		return err
	}
	compressed.size, err = l.writeCompressed(c, s, limit, compressed.path, proceed)
	l.warn("close a segment", l.env.cache.release(s))
	if err != nil {
		return err
	}
	if !l.replace(s, compressed) { // retention has removed it meanwhile
		return l.env.FS.RemoveAll(compressed.path)
	}
	return l.removeSegment(s)
}

// writeCompressed durably makes the compressed file of an open segment, and returns its size.
func (l *Log) writeCompressed(c *Compressor, s *segment, limit Mark, path string, proceed func(int64) error) (size int64, err error) {
	begin, err := ReadSegmentHeader(s.file, s.base)
	if errors.Is(err, envelope.ErrDamaged) {
		l.report(badHeader(s.path, s.base))
		return 0, errNotIntact
	}
	if err != nil {
		return 0, err
	}
	source := NewScanner(s.file, begin, limit)
	defer source.Close()
	temp := path + vfs.TempSuffix
	f, err := l.env.FS.Create(temp)
	if err != nil {
		return 0, err
	}
	size, err = compression{c, source, proceed}.writeTo(f)
	if err == nil {
		err = l.env.inSlot(func() error { return vfs.Unsure(f.Sync()) })
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = l.env.inSlot(func() error { return vfs.Publish(l.env.FS, temp, path) })
	}
	if errors.Is(err, errNotIntact) {
		if found, err := skipDamage(s.path, source); err == nil {
			l.report(found.Damage)
		}
	}
	if err != nil && !errors.Is(err, vfs.ErrUnsure) {
		l.warn("remove an unfinished compressed segment", l.env.FS.RemoveAll(temp))
	}
	return size, err
}

// replace swaps a plain segment for its compressed form, unless the plain segment has been removed.
func (l *Log) replace(plain, compressed *segment) bool {
	l.checkpoint.mu.Lock()
	defer l.checkpoint.mu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	i, found := l.find(plain.base)
	if found {
		compressed.last = plain.last
		l.segments[i] = compressed
	}
	return found
}

// acquireCurrent opens a segment that was looked up some time ago, or the compressed one that has replaced it since.
func (l *Log) acquireCurrent(s *segment) (*segment, error) {
	err := l.env.cache.acquire(l.env.FS, s)
	if !errors.Is(err, errForgotten) {
		return s, err
	}
	l.mu.Lock()
	if i, found := l.find(s.base); found {
		s = l.segments[i]
	}
	l.mu.Unlock()
	return s, l.env.cache.acquire(l.env.FS, s)
}

// HasCompressed reports whether any of the log's segments is compressed.
func (l *Log) HasCompressed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.ContainsFunc(l.segments, func(s *segment) bool { return IsCompressed(s.path) })
}
