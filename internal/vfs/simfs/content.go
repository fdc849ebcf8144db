package simfs

import "slices"

const (
	sectorSize = 512  // the unit in which writes reach the disk
	pageSize   = 4096 // the unit in which a write reaches the page cache
)

// A sector never changes once it is in a table, so any number of disks share it.
type sector [sectorSize]byte

var zeroSector sector

// content is the bytes of a file. A nil or missing sector is all zeros, which
// makes preallocated space free.
type content struct {
	size    int64
	sectors []*sector
}

func (c *content) clone() content { return content{c.size, slices.Clone(c.sectors)} }

func (c *content) get(i int) *sector {
	if i < len(c.sectors) && c.sectors[i] != nil {
		return c.sectors[i]
	}
	return &zeroSector
}

func (c *content) set(i int, s *sector) {
	if i >= len(c.sectors) {
		if s == &zeroSector {
			return
		}
		c.sectors = append(c.sectors, make([]*sector, i+1-len(c.sectors))...)
	}
	c.sectors[i] = s
}

func (c *content) read(p []byte, off int64) int {
	p = p[:max(0, min(int64(len(p)), c.size-off))]
	for n := 0; n < len(p); {
		at := off + int64(n)
		n += copy(p[n:], c.get(int(at / sectorSize))[at%sectorSize:])
	}
	return len(p)
}

// write stores p and returns the new version of each sector that it touched.
func (c *content) write(p []byte, off int64) []*sector {
	touched := make([]*sector, 0, len(p)/sectorSize+2)
	for len(p) > 0 {
		i, within := int(off/sectorSize), int(off%sectorSize)
		n := min(len(p), sectorSize-within)
		s := c.get(i)
		if string(s[within:within+n]) != string(p[:n]) {
			changed := *s
			copy(changed[within:], p[:n])
			s = &changed
			c.set(i, s)
		}
		touched = append(touched, s)
		p, off = p[n:], off+int64(n)
	}
	c.size = max(c.size, off)
	return touched
}

// truncate sets the size and forgets every byte past it.
func (c *content) truncate(size int64) {
	c.size = size
	last := int(size / sectorSize)
	if last >= len(c.sectors) {
		return
	}
	kept := new(sector)
	copy(kept[:size%sectorSize], c.get(last)[:])
	c.sectors = append(c.sectors[:last], kept)
}
