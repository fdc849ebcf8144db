package commitlog

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

// The tail is compared with a plain slice, under a seeded mixture of all its operations.
func TestTailHoldsTheLastBytes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var got tail
	var all []byte
	for range 5000 {
		n := random.Int64N(got.size + 1)
		switch random.IntN(10) {
		case 0:
			got.cutLast(n)
			all = all[:int64(len(all))-n]
		case 1:
			got.keepLast(n)
			if got.size < n || n == 0 && got.size > 0 {
				t.Fatalf("%d bytes are kept where %d are needed", got.size, n)
			}
		default:
			added := bytes.Repeat([]byte{byte(random.Uint32())}, 1+random.IntN(3000))
			if !got.hasRoom(len(added)) {
				got.chunks = append(got.chunks, newChunk(max(smallestChunk, len(added))))
			}
			got.add(added, moment{})
			all = append(all, added...)
		}
		back := random.Int64N(got.size + 1)
		read := make([]byte, random.Int64N(back+1))
		got.read(read, back)
		if !bytes.HasPrefix(all[int64(len(all))-back:], read) {
			t.Fatalf("the %d bytes from %d before the end differ", len(read), back)
		}
	}
}
