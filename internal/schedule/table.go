package schedule

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"sort"
)

// A table is one topic's waiting records, without their contents. A million of
// them must fit in 64 MB with the garbage collector's slack, which rules out a
// map or a heap of pointers. So it is a list of pages, sorted by id:
//
//	| ids 1 to 256, earliest 09:00 | ids 257 to 700, earliest 08:15 | ...
//
// A record is found by id with two binary searches. The next records to fall due
// are found by reading only the pages whose earliest time is early enough.
type table struct {
	pages []page // none is empty
	count int
	bytes int64
}

// An item is what a table knows of a record.
type item struct {
	Position
	delayed bool
	place   uint32 // the low bits of its entry's offset: see state.offset
	size    uint32
}

// Position is a record's place in the order in which its topic gets its records.
type Position struct {
	Due int64 // Unix ms
	ID  int64
}

func (p Position) compare(q Position) int {
	if p.Due != q.Due {
		return cmp.Compare(p.Due, q.Due)
	}
	return cmp.Compare(p.ID, q.ID)
}

// A page is items whose ids differ only in their low idBits.
type page struct {
	base     int64  // the ids' other bits
	slots    []slot // by id
	earliest int64  // the least due time, or unknown
}

// A slot is an item in 16 bytes.
type slot struct {
	packed      uint64 // from the top: 44 bits of due time, the id's low 19, and whether it is delayed
	place, size uint32
}

const (
	pageSlots = 256
	idBits    = 19
	idMask    = 1<<idBits - 1
	maxDue    = 1<<44 - 1 // in the year 2527
	unknown   = -1
	never     = math.MaxInt64
)

func pack(it item) slot {
	packed := uint64(it.Due)<<(idBits+1) | uint64(it.ID&idMask)<<1
	if it.delayed {
		packed |= 1
	}
	return slot{packed, it.place, it.size}
}

func (s slot) due() int64 { return int64(s.packed >> (idBits + 1)) }

func (p *page) id(i int) int64 { return p.base | int64(p.slots[i].packed>>1)&idMask }

func (p *page) item(i int) item {
	s := p.slots[i]
	return item{Position{s.due(), p.id(i)}, s.packed&1 != 0, s.place, s.size}
}

// start returns a position at or before every item of the page.
func (p *page) start() Position {
	if p.earliest == unknown {
		p.earliest = never
		for _, s := range p.slots {
			p.earliest = min(p.earliest, s.due())
		}
	}
	return Position{p.earliest, p.id(0)}
}

// resize moves the slots to an array with a little spare room. append would double the array.
func (p *page) resize() {
	n := len(p.slots)
	p.slots = append(make([]slot, 0, min(n+n/8+4, pageSlots)), p.slots...)
}

// locate returns the page and slot of id, or else of the next higher id. If all ids are lower,
// the page is one past the last.
func (t *table) locate(id int64) (pageIndex, slotIndex int, found bool) {
	endsAtOrAfter := func(n int) bool { return t.pages[n].id(len(t.pages[n].slots)-1) >= id }
	if last := len(t.pages) - 1; last < 0 || !endsAtOrAfter(last) { // as for every new record
		return len(t.pages), 0, false
	}
	n := sort.Search(len(t.pages), endsAtOrAfter)
	p := &t.pages[n]
	i := sort.Search(len(p.slots), func(i int) bool { return p.id(i) >= id })
	return n, i, p.id(i) == id
}

func (t *table) get(id int64) (item, bool) {
	n, i, found := t.locate(id)
	if !found {
		return item{}, false
	}
	return t.pages[n].item(i), true
}

// put adds an item, or replaces the one with its id.
func (t *table) put(it item) {
	n, i, found := t.locate(it.ID)
	if found {
		t.bytes -= int64(t.pages[n].slots[i].size)
	} else {
		n, i = t.makeRoom(n, i, it.ID&^idMask)
		t.count++
	}
	t.pages[n].slots[i] = pack(it)
	t.pages[n].earliest = unknown
	t.bytes += int64(it.size)
}

// makeRoom opens a slot just before slot i of page n, in a page with this base, and returns the
// new slot's place.
func (t *table) makeRoom(n, i int, base int64) (pageIndex, slotIndex int) {
	takes := func(n int) bool {
		return n >= 0 && n < len(t.pages) && t.pages[n].base == base && len(t.pages[n].slots) < pageSlots
	}
	if i > 0 && !takes(n) { // split the full page there
		p := &t.pages[n]
		upper := page{base, p.slots[i:], unknown}
		p.slots = p.slots[:i]
		upper.resize()
		p.resize()
		t.pages = slices.Insert(t.pages, n+1, upper)
	}
	switch {
	case i == 0 && takes(n-1):
		n, i = n-1, len(t.pages[n-1].slots)
	case !takes(n):
		t.pages = slices.Insert(t.pages, n, page{base: base})
	}
	p := &t.pages[n]
	if len(p.slots) == cap(p.slots) {
		p.resize()
	}
	p.slots = slices.Insert(p.slots, i, slot{})
	return n, i
}

// remove forgets an id, if the table has it.
func (t *table) remove(id int64) {
	n, i, found := t.locate(id)
	if !found {
		return
	}
	p := &t.pages[n]
	t.count--
	t.bytes -= int64(p.slots[i].size)
	p.slots = slices.Delete(p.slots, i, i+1)
	p.earliest = unknown
	switch size := len(p.slots); {
	case size == 0:
		t.pages = slices.Delete(t.pages, n, n+1)
		return
	case cap(p.slots) > size+size/4+8:
		p.resize()
	}
	t.merge(n)
	t.merge(n - 1)
}

// merge joins page n and the next page if both are small. Otherwise a few long-waiting records,
// among many that soon go, would each keep a page.
func (t *table) merge(n int) {
	if n < 0 || n+1 >= len(t.pages) {
		return
	}
	p, next := &t.pages[n], t.pages[n+1]
	if p.base == next.base && len(p.slots)+len(next.slots) <= pageSlots/2 {
		p.slots, p.earliest = slices.Concat(p.slots, next.slots), unknown
		t.pages = slices.Delete(t.pages, n+1, n+2)
	}
}

// from yields the items whose ids are id or more, by id. The loop may replace items, but must not
// add or remove any.
func (t *table) from(id int64) iter.Seq[item] {
	return func(yield func(item) bool) {
		for n, i, _ := t.locate(id); n < len(t.pages); n, i = n+1, 0 {
			for ; i < len(t.pages[n].slots); i++ {
				if !yield(t.pages[n].item(i)) {
					return
				}
			}
		}
	}
}

// earliest is when the first record is due, or the constant never.
func (t *table) earliest() int64 {
	due := int64(never)
	for n := range t.pages {
		due = min(due, t.pages[n].start().Due)
	}
	return due
}

// first returns, in order, up to limit items that come after a position and are due by a time.
func (t *table) first(limit int, after Position, dueBy int64) (found []item) {
	var pages []*page
	for n := range t.pages {
		if p := &t.pages[n]; p.start().Due <= dueBy {
			pages = append(pages, p)
		}
	}
	slices.SortFunc(pages, func(p, q *page) int { return p.start().compare(q.start()) })

	last := Position{dueBy, never} // nothing beyond this can be among the first
	keepFirst := func() {
		slices.SortFunc(found, func(a, b item) int { return a.compare(b.Position) })
		if len(found) >= limit {
			found = found[:limit]
			last = found[limit-1].Position
		}
	}
	for _, p := range pages {
		if p.start().compare(last) > 0 {
			break
		}
		for i := range p.slots {
			if it := p.item(i); it.compare(after) > 0 && it.compare(last) <= 0 {
				found = append(found, it)
			}
		}
		if len(found) >= 2*limit {
			keepFirst()
		}
	}
	keepFirst()
	return found
}
