package schedule

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"
)

// footprint is the memory that a table holds, spare capacity included.
func footprint(t *table) (bytes int) {
	for _, p := range t.pages {
		bytes += int(unsafe.Sizeof(p)) + cap(p.slots)*int(unsafe.Sizeof(slot{}))
	}
	return bytes
}

func TestATableAgreesWithAMap(t *testing.T) {
	for seed := range uint64(12) {
		r := rand.New(rand.NewPCG(seed, 0))
		var got table
		want := map[int64]item{}
		// Ids are dense or sparse, and straddle the point where a page must end.
		stride, dues := []int64{1, 700, 1 << 30}[seed%3], []int64{3, maxDue}[seed%2]
		for step := range 12_000 {
			id := idMask - 1000 + r.Int64N(3000)*stride
			if filling := step < 7000; r.IntN(10) == 0 != filling {
				want[id] = item{Position{r.Int64N(dues + 1), id}, r.IntN(2) == 0, r.Uint32(), r.Uint32()}
				got.put(want[id])
			} else {
				delete(want, id)
				got.remove(id)
			}
			if it, _ := got.get(id); it != want[id] {
				t.Fatalf("seed %d: got %+v, want %+v", seed, it, want[id])
			}
			if step%500 == 0 {
				compareTable(t, r, &got, slices.Collect(maps.Values(want)))
			}
		}
	}
}

func compareTable(t *testing.T, r *rand.Rand, got *table, want []item) {
	t.Helper()
	slices.SortFunc(want, func(a, b item) int { return cmp.Compare(a.ID, b.ID) })
	var bytes int64
	for _, it := range want {
		bytes += int64(it.size)
	}
	if !slices.Equal(slices.Collect(got.from(0)), want) || got.count != len(want) || got.bytes != bytes {
		t.Fatalf("the table has other items, or miscounts them: %d of %d bytes, want %d of %d", got.count, got.bytes, len(want), bytes)
	}
	if len(want) == 0 {
		return
	}
	slices.SortFunc(want, func(a, b item) int { return a.compare(b.Position) })
	if got.earliest() != want[0].Due {
		t.Fatalf("the earliest is %d, want %d", got.earliest(), want[0].Due)
	}
	limit, after, dueBy := 1+r.IntN(100), want[r.IntN(len(want))/2].Position, want[r.IntN(len(want))].Due
	want = slices.DeleteFunc(want, func(it item) bool { return it.compare(after) <= 0 || it.Due > dueBy })
	if first := got.first(limit, after, dueBy); !slices.Equal(first, want[:min(limit, len(want))]) {
		t.Fatalf("the first %d after %v and by %d are %v", limit, after, dueBy, first)
	}
}

func TestATableStaysSmallInAnyOrder(t *testing.T) {
	const count = 20_000
	for name, fill := range map[string]func(*table){
		"ascending": func(t *table) {
			for id := range int64(count) {
				t.put(item{Position: Position{ID: id}})
			}
		},
		"descending": func(t *table) {
			for id := range int64(count) {
				t.put(item{Position: Position{ID: count - id}})
			}
		},
		"shuffled": func(t *table) {
			for _, id := range rand.New(rand.NewPCG(1, 0)).Perm(count) {
				t.put(item{Position: Position{ID: int64(id)}})
			}
		},
		"one in a hundred stays": func(t *table) {
			for id := range int64(10 * count) {
				t.put(item{Position: Position{ID: id}})
				if id >= 1000 && id%100 != 0 {
					t.remove(id - 1000)
				}
			}
		},
	} {
		var got table
		fill(&got)
		if each := footprint(&got) / got.count; each > 21 {
			t.Errorf("%s: a record takes %d bytes", name, each)
		}
	}
}

func TestAPlaceIsFoundAcrossTheWrap(t *testing.T) {
	s := state{end: 5<<32 + 10}
	for _, offset := range []int64{5<<32 + 9, 5 << 32, 5<<32 - 1, 4<<32 + 11} {
		if got := s.offset(item{place: uint32(offset)}); got != offset {
			t.Errorf("got %d, want %d", got, offset)
		}
	}
}
