package workload

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"

	"github.com/weirmq/weir/evaluation/internal/system"
)

// A value is its producer's number (1 byte), its own (4 bytes), and filler. The label is also its key.
const labelBytes = 5

func filler(size int) []byte {
	value := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(value) // cannot fail
	return value
}

// source makes one producer's records, in buffers that it uses again.
type source struct {
	producer, size int
	keyed          bool
	made           int
	records        []system.Record
}

func (s *source) next(n int) []system.Record {
	for len(s.records) < n {
		r := system.Record{Value: filler(s.size)}
		r.Value[0] = byte(s.producer)
		if s.keyed {
			r.Key = r.Value[:labelBytes]
		}
		s.records = append(s.records, r)
	}
	for i, r := range s.records[:n] {
		binary.BigEndian.PutUint32(r.Value[1:], uint32(s.made+i))
	}
	s.made += n
	return s.records[:n]
}

// checker holds what is read back against what was sent.
type checker struct {
	filler  []byte
	ordered bool
	seen    [][]bool // by producer and number
	count   int
	err     error // the first fault
}

// mostRecords bounds what an altered label can make the checker allocate.
const mostRecords = system.MaxBytes / labelBytes

func newChecker(t system.Topic, producers int) *checker {
	return &checker{filler: filler(t.ValueBytes), ordered: t.Partitions == 1, seen: make([][]bool, producers)}
}

// add checks a value, and gives its number.
func (c *checker) add(value []byte) (int, bool) {
	if len(value) != len(c.filler) || int(value[0]) >= len(c.seen) || !bytes.Equal(value[labelBytes:], c.filler[labelBytes:]) {
		c.err = fmt.Errorf("record %d came back altered", c.count)
		return 0, false
	}
	seen, n := &c.seen[value[0]], int(binary.BigEndian.Uint32(value[1:]))
	switch {
	case n >= mostRecords || n < len(*seen) && (*seen)[n]:
		c.err = fmt.Errorf("record %d of producer %d came back twice, or was never sent", n, value[0])
	case c.ordered && n < len(*seen):
		c.err = fmt.Errorf("record %d of producer %d came back out of order", n, value[0])
	default:
		for len(*seen) <= n {
			*seen = append(*seen, false)
		}
		(*seen)[n] = true
		c.count++
	}
	return n, c.err == nil
}

// missing counts what was acknowledged, the first acked[p] records of each producer, and not seen.
func (c *checker) missing(acked []int) int {
	missing := 0
	for p, count := range acked {
		for n := range count {
			if n >= len(c.seen[p]) || !c.seen[p][n] {
				missing++
			}
		}
	}
	return missing
}

// verdict is nil if all that was acknowledged came back intact. err is the reader's.
func (c *checker) verdict(acked []int, err error) error {
	switch missing := c.missing(acked); {
	case c.err != nil:
		return c.err
	case err != nil:
		return fmt.Errorf("reading back, with %d acknowledged records to go: %w", missing, err)
	case missing > 0:
		return fmt.Errorf("%d acknowledged records did not come back", missing)
	default:
		return nil
	}
}
