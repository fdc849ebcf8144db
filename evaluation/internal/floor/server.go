// Package floor is the least that a durable broker can do: read a frame, append
// it to one file, share an fdatasync among those waiting, and reply. It has no
// checksum, index or offsets, so a broker's distance from it is the broker's own cost.
//
// A frame is a 32-bit length and that many bytes, and its reply is one byte.
// An empty frame starts the file again.
package floor

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const maxFrame = 16 << 20

// Sync says when the floor syncs.
type Sync string

const (
	Shared Sync = "shared" // one fdatasync for all the frames that wait
	Each   Sync = "each"   // one for each frame, one after another
	Never  Sync = "never"
)

// Config describes a floor.
type Config struct {
	Path  string
	Sync  Sync
	Ahead int64         // bytes of zeros to lay past the end, so that most syncs need not record a new size
	Delay time.Duration // added to each sync
}

type log struct {
	Config
	file  *os.File
	zeros []byte

	mu      sync.Mutex // guards the rest
	turn    *sync.Cond // signalled when a sync ends
	written int64
	synced  int64
	size    int64 // of the file, with its zeros
	syncing bool
}

// Serve answers connections until the listener is closed.
func Serve(ln net.Listener, cfg Config) (err error) {
	file, err := os.Create(cfg.Path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	l := &log{Config: cfg, file: file, zeros: make([]byte, cfg.Ahead)}
	l.turn = sync.NewCond(&l.mu)
	for {
		conn, err := ln.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil
		} else if err != nil {
			return err
		}
		go func() {
			if err := errors.Join(l.serve(conn), conn.Close()); !errors.Is(err, io.EOF) {
				fmt.Fprintln(os.Stderr, "floor:", err)
			}
		}()
	}
}

func (l *log) serve(conn net.Conn) error {
	in := bufio.NewReaderSize(conn, 64<<10)
	var frame []byte
	head, reply := make([]byte, 4), []byte{1}
	for {
		if _, err := io.ReadFull(in, head); err != nil {
			return err
		}
		size := int(binary.BigEndian.Uint32(head))
		if size > maxFrame {
			return fmt.Errorf("a frame of %d bytes is over the limit of %d", size, maxFrame)
		}
		frame = slices.Grow(frame[:0], size)[:size]
		if _, err := io.ReadFull(in, frame); err != nil {
			return err
		}
		if err := l.append(frame); err != nil {
			return err
		}
		if _, err := conn.Write(reply); err != nil {
			return err
		}
	}
}

func (l *log) append(frame []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(frame) == 0 {
		l.written, l.synced, l.size = 0, 0, 0
		return l.file.Truncate(0)
	}
	if _, err := l.file.WriteAt(frame, l.written); err != nil {
		return err
	}
	l.written += int64(len(frame))
	if l.written > l.size {
		if _, err := l.file.WriteAt(l.zeros, l.written); err != nil {
			return err
		}
		l.size = l.written + l.Ahead
	}
	switch l.Sync {
	case Each:
		return l.sync()
	case Shared:
		return l.awaitSync(l.written)
	default:
		return nil
	}
}

// awaitSync returns once the file is synced up to end. The first to wait runs the sync.
func (l *log) awaitSync(end int64) error {
	for l.synced < end {
		if l.syncing {
			l.turn.Wait()
			continue
		}
		covered := l.written
		l.syncing = true
		l.mu.Unlock()
		err := l.sync()
		l.mu.Lock()
		l.syncing = false
		l.turn.Broadcast()
		if err != nil {
			return err
		}
		l.synced = covered
	}
	return nil
}

func (l *log) sync() error {
	defer Stall(l.Delay)
	return unix.Fdatasync(int(l.file.Fd()))
}

// Stall blocks the thread as a slow disk would. time.Sleep would round up to a millisecond.
func Stall(d time.Duration) {
	left := unix.NsecToTimespec(int64(d))
	for again := d > 0; again; {
		again = errors.Is(unix.Nanosleep(&left, &left), unix.EINTR)
	}
}
