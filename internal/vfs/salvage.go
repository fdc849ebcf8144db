package vfs

import (
	"errors"
	"fmt"
	"io"
	"slices"
)

// ErrUnreadable means that the disk has failed, twice, to read some sector of a file.
// That is damage. Any other error from a read says nothing about the data.
var ErrUnreadable = errors.New("the disk cannot read some of it")

const (
	sectorSize = 512
	// maxUnreadable is how many unreadable bytes make a Salvager give up. That many mean a
	// failing or detached device, whose data may be perfectly good, and each try can take
	// seconds.
	maxUnreadable = 1 << 20
	// filler stands for an unreadable byte. Zeros would look like the unused end of a file.
	filler = 0xff
)

// A Salvager reads all that can be read of a file. When the disk fails a read, it tries each
// sector by itself, and gives filler for those that fail again. It is not safe for concurrent
// use.
type Salvager struct {
	File io.ReaderAt

	bad   []int64 // the positions of the unreadable sectors, in order
	cause error   // of the last of them
}

// ReadAt implements io.ReaderAt. A file whose last sector is unreadable seems to end with that sector.
func (s *Salvager) ReadAt(p []byte, pos int64) (n int, err error) {
	if !s.Unreadable(pos, pos+int64(len(p))) {
		if n, err = s.File.ReadAt(p, pos); !isMediumError(err) {
			return n, err
		}
	}
	for n < len(p) {
		at := pos + int64(n)
		got, err := s.readSector(p[n:min(len(p), n+sectorSize-int(at%sectorSize))], at)
		n += got
		if err != nil {
			return n, err
		}
	}
	return n, nil
}

// readSector is ReadAt for bytes that lie in one sector.
func (s *Salvager) readSector(p []byte, pos int64) (int, error) {
	sector := pos - pos%sectorSize
	if i, known := slices.BinarySearch(s.bad, sector); !known {
		n, err := s.File.ReadAt(p, pos)
		if !isMediumError(err) {
			return n, err
		}
		if len(s.bad)*sectorSize >= maxUnreadable {
			return 0, fmt.Errorf("more than %d bytes cannot be read, so the whole device may be failing: %w", maxUnreadable, err)
		}
		s.bad, s.cause = slices.Insert(s.bad, i, sector), err
	}
	for i := range p {
		p[i] = filler
	}
	return len(p), nil
}

// Unreadable reports whether any byte from pos up to end has been found unreadable.
func (s *Salvager) Unreadable(pos, end int64) bool {
	i, _ := slices.BinarySearch(s.bad, pos-pos%sectorSize)
	return pos < end && i < len(s.bad) && s.bad[i] < end
}

// Err is ErrUnreadable, with its cause, once any sector has been found unreadable.
func (s *Salvager) Err() error {
	if s.cause == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrUnreadable, s.cause)
}
