package envelope

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestRoundTripAndEveryFlip(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for n := range 8 {
		want := make([]int64, n)
		for i := range want {
			want[i] = int64(r.Uint64())
		}
		sealed := SealInts("TEST", want...)
		if got, err := OpenInts("TEST", append(sealed, 9), n); err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %v, %v", got, err)
		}
		if _, err := OpenInts("TEST", sealed, n+1); !errors.Is(err, ErrDamaged) {
			t.Fatalf("too few integers: %v", err)
		}
		if _, err := Open("ELSE", sealed); !errors.Is(err, ErrDamaged) {
			t.Fatalf("another kind of file: %v", err)
		}
		for bit := range 8 * len(sealed) {
			bad := slices.Clone(sealed)
			bad[bit/8] ^= 1 << (bit % 8)
			if _, err := Open("TEST", bad); !errors.Is(err, ErrDamaged) {
				t.Fatalf("bit %d: %v", bit, err)
			}
		}
	}
}

func TestNewerVersionIsNotDamage(t *testing.T) {
	b := Seal("TEST", []byte("x"))
	binary.BigEndian.PutUint32(b[12:], Version+1)
	binary.BigEndian.PutUint32(b, crc32.Checksum(b[4:], castagnoli))
	if _, err := Open("TEST", b); !errors.Is(err, ErrNewer) {
		t.Fatal(err)
	}
}

func FuzzOpen(f *testing.F) {
	f.Add(Seal("TEST", []byte("payload")))
	f.Fuzz(func(t *testing.T, data []byte) {
		if payload, err := Open("TEST", data); err == nil && !bytes.HasPrefix(data[Overhead:], payload) {
			t.Fatal("the payload is not the file's")
		}
		if payload, err := Open("TEST", Seal("TEST", data)); err != nil || !bytes.Equal(payload, data) {
			t.Fatalf("got %x, %v", payload, err)
		}
	})
}
