package commitlog

import (
	"errors"
	"slices"
	"sync"

	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/vfs"
)

// cache bounds the descriptors and indexes of all the logs together. A segment is open while it
// has users, and the writer counts as a user. An idle segment stays open until
// limits.OpenSegments others have gone idle after it.
type cache struct {
	mu    sync.Mutex
	idle  []*segment // open with no users, least recently used first
	spare []Mark     // the memory of the last closed segment's index, for the next index that is loaded
}

var errForgotten = errors.New("the segment is gone")

// acquire opens a segment if need be. Its file stays readable until release,
// even if retention removes it meanwhile.
func (c *cache) acquire(fsys vfs.FS, s *segment) error {
	if used, err := c.use(s, nil); used || err != nil {
		return err
	}
	f, openErr := fsys.Open(s.path)
	if openErr != nil {
		if used, err := c.use(s, nil); used || err != nil { // perhaps it was removed just now
			return err
		}
		return openErr
	}
	used, err := c.use(s, f)
	if used && s.file == f {
		return nil
	}
	if err = errors.Join(err, f.Close()); err != nil && used {
		return errors.Join(err, c.release(s))
	}
	return err
}

// use adds a user to s. If s is not open, use opens it with the offered file, if there is one.
func (c *cache) use(s *segment, offered vfs.File) (bool, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case s.forgotten:
		return false, errForgotten
	case s.file == nil && offered == nil:
		return false, nil
	case s.file == nil:
		s.file = offered
	case s.users == 0:
		c.wake(s)
	}
	s.users++
	return true, nil
}

func (c *cache) wake(s *segment) {
	c.idle = slices.DeleteFunc(c.idle, func(other *segment) bool { return other == s })
}

func (c *cache) release(s *segment) error {
	c.mu.Lock()
	s.users--
	if s.users > 0 {
		c.mu.Unlock()
		return nil
	}
	if !s.forgotten {
		c.idle = append(c.idle, s)
		if len(c.idle) <= limits.OpenSegments {
			c.mu.Unlock()
			return nil
		}
		s = c.idle[0]
	}
	return c.closeAndUnlock(s)
}

// forget closes a segment for good, now or when its last user is done.
func (c *cache) forget(s *segment) error {
	c.mu.Lock()
	s.forgotten = true
	if s.users > 0 || s.file == nil {
		c.mu.Unlock()
		return nil
	}
	return c.closeAndUnlock(s)
}

func (c *cache) closeAndUnlock(s *segment) error {
	f := s.file
	s.file, s.index, s.table, c.spare = nil, nil, nil, s.index
	c.wake(s)
	c.mu.Unlock()
	return f.Close()
}

// index returns a segment's index, or nil if it is not loaded. Its entries stay
// as they are for as long as the caller uses the segment.
func (c *cache) index(s *segment) []Mark {
	c.mu.Lock()
	defer c.mu.Unlock()
	return s.index
}

func (c *cache) setIndex(s *segment, index []Mark) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s.index = index
}

// dropIdleIndex frees a sealed segment's index, unless the segment has a user. The next reader loads it.
func (c *cache) dropIdleIndex(s *segment) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.users == 0 {
		s.index = nil
	}
}

// table returns a compressed segment's block table, as index returns a plain segment's index.
func (c *cache) table(s *segment) *BlockTable {
	c.mu.Lock()
	defer c.mu.Unlock()
	return s.table
}

func (c *cache) setTable(s *segment, t *BlockTable) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s.table = t
}

func (c *cache) takeSpare() (room []Mark) {
	c.mu.Lock()
	defer c.mu.Unlock()
	room, c.spare = c.spare, nil
	return room
}
