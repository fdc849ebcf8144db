package forward

// Moving a group.
//
// Offsets differ between the two sides, and counting cannot relate them: a crash repeats
// records, other producers write to the destination, and Kafka leaves holes. So the
// records themselves are compared. Both partitions are read backwards from their ends,
// and each record that the group has yet to read is matched with the latest equal record
// before the last match. All of those records then lie, in order, at or after the place found.
// Partitions that share one at the destination may hold equal records, so a copy is matched only once.

import (
	"context"
	"fmt"
	"hash/maphash"
	"math"
	"slices"
	"strings"

	"github.com/weirmq/weir/internal/record"
)

// stepOffsets is the most offsets that one step backwards reads.
const stepOffsets = 1 << 15

// A move is a group that is to be moved, with its commits at the source.
type move struct {
	name    string
	commits map[partition]int64
}

// readsTopic reports whether the group has a commit in a topic.
func (m move) readsTopic(topic string) bool {
	for p := range m.commits {
		if p.topic == topic {
			return true
		}
	}
	return false
}

// loadMoves checks that each group to be moved has stopped, and reads its commits.
func (f *forwarder) loadMoves(ctx context.Context) ([]move, error) {
	var moves []move
	for _, name := range f.MoveGroups {
		group, err := stoppedGroup(ctx, f.source, "source", name)
		if err != nil {
			return nil, fmt.Errorf("cannot move group %q: %w", name, err)
		}
		m := move{name, group.commits}
		if !slices.ContainsFunc(f.Topics, m.readsTopic) {
			return nil, fmt.Errorf("cannot move group %q: it has no commit in %s at the source", name, strings.Join(f.Topics, " or "))
		}
		moves = append(moves, m)
	}
	return moves, nil
}

func stoppedGroup(ctx context.Context, s side, role, name string) (groupInfo, error) {
	group, err := s.group(ctx, name)
	if err != nil {
		return group, fmt.Errorf("the %s: %w", role, err)
	}
	if len(group.members) > 0 {
		return group, fmt.Errorf("it has members at the %s (%s): stop them first", role, strings.Join(group.members, ", "))
	}
	return group, nil
}

// moveGroup sets a group's commits at the destination. All of extents has been forwarded.
func (f *forwarder) moveGroup(ctx context.Context, m move, extents map[partition]extent) error {
	for _, topic := range f.Topics {
		if !m.readsTopic(topic) {
			continue
		}
		offsets, err := f.findPlaces(ctx, m, topic, extents)
		if err != nil {
			return err
		}
		if _, err := stoppedGroup(ctx, f.destination, "destination", m.name); err != nil {
			return err
		}
		if err := f.destination.seek(ctx, m.name, f.Prefix+topic, offsets); err != nil {
			return fmt.Errorf("the destination: %w", err)
		}
		f.note.printf("moved group %q to offsets %v of topic %q at the destination", m.name, offsets, f.Prefix+topic)
	}
	return nil
}

// findPlaces returns the group's place in each partition of a topic at the destination.
// Where several of the source's partitions share one, that is the earliest of their places.
func (f *forwarder) findPlaces(ctx context.Context, m move, topic string, extents map[partition]extent) ([]int64, error) {
	to, err := f.destination.ensure(ctx, f.Prefix+topic, 1) // it exists; check needs its bounds
	if err != nil {
		return nil, fmt.Errorf("the destination: %w", err)
	}
	targets, err := f.destination.extents(ctx, to.name)
	if err != nil {
		return nil, fmt.Errorf("the destination: %w", err)
	}
	const none = math.MaxInt64
	places := slices.Repeat([]int64{none}, len(targets))
	matched := make([]bitSet, len(targets))
	seed := maphash.MakeSeed()
	for p, e := range extents {
		if p.topic != topic || e.end == 0 {
			continue
		}
		index := int(p.index) % len(targets)
		original := &backwards{side: f.source, partition: p, left: e, seed: seed}
		original.omit = func(r *record.Record) bool { return f.destination.check(to, sizeOf(r)) != nil }
		copied := &backwards{side: f.destination, partition: partition{to.name, int32(index)}, left: targets[index], seed: seed}
		copies := &matcher{records: copied, end: targets[index].end, matched: &matched[index]}
		place, found, err := findPlace(ctx, original, copies, m.commits[p])
		if err != nil {
			return nil, err
		}
		if !found {
			restarted := []int{index}
			if max(m.commits[p], e.start) < e.end {
				restarted = possibleTargets(p.index, len(targets))
			}
			for _, i := range restarted {
				places[i] = targets[i].start
			}
			f.note.printf("cannot find the place of group %q in topic %q partition %d among the destination's records, so it starts partitions %v there from the beginning",
				m.name, topic, p.index, restarted)
			continue
		}
		places[index] = min(places[index], place)
	}
	for i, place := range places {
		if place == none { // nothing in this partition was forwarded, so the group has read none of it
			places[i] = targets[i].start
		}
	}
	return places, nil
}

// possibleTargets returns the partitions that may hold records of the source's partition
// index. The destination has this many partitions now, and may once have had fewer.
func possibleTargets(index int32, partitions int) []int {
	var targets []int
	for had := 1; had <= partitions; had++ {
		targets = append(targets, int(index)%had)
	}
	slices.Sort(targets)
	return slices.Compact(targets)
}

// findPlace returns the offset among copies of the first record of original at or after commit.
// If there is no such record, it returns the offset that follows the copy of the last one.
func findPlace(ctx context.Context, original *backwards, copies *matcher, commit int64) (place int64, found bool, err error) {
	for {
		wanted, ok, err := original.previous(ctx)
		if err != nil || !ok {
			return place, found, err
		}
		if wanted.offset < commit && found {
			return place, true, nil
		}
		place, found, err = copies.find(ctx, wanted.hash)
		if err != nil || !found {
			return 0, false, err
		}
		if wanted.offset < commit {
			return place + 1, true, nil
		}
		copies.claim(place)
	}
}

// A fingerprint stands for a record's key, value, headers and time.
type fingerprint struct {
	offset int64
	hash   uint64
}

// backwards reads a partition from its end to its start.
type backwards struct {
	side      side
	partition partition
	seed      maphash.Seed
	omit      func(*record.Record) bool // nil omits none

	left extent        // not yet read
	step int64         // offsets that were read last
	read []fingerprint // not yet returned, in order of offset
}

// previous returns the record before the last one returned, or false at the start.
func (b *backwards) previous(ctx context.Context) (fingerprint, bool, error) {
	for len(b.read) == 0 {
		if b.left.end <= b.left.start {
			return fingerprint{}, false, nil
		}
		if err := b.stepBack(ctx); err != nil {
			return fingerprint{}, false, err
		}
	}
	last := b.read[len(b.read)-1]
	b.read = b.read[:len(b.read)-1]
	return last, true, nil
}

// stepBack reads some more. The steps start small, since most groups have little lag.
func (b *backwards) stepBack(ctx context.Context) error {
	b.step = min(max(4*b.step, 16), stepOffsets)
	step := extent{max(b.left.start, b.left.end-b.step), b.left.end}
	b.left.end = step.start
	var encoded []byte
	return b.side.scan(ctx, b.partition, step, func(offset int64, r *record.Record) {
		if b.omit == nil || !b.omit(r) {
			encoded = record.Encode(encoded[:0], r)
			b.read = append(b.read, fingerprint{offset, maphash.Bytes(b.seed, encoded)})
		}
	})
}

// A matcher finds the copies of one source partition's records.
type matcher struct {
	records *backwards
	end     int64   // of the destination's partition
	matched *bitSet // its records that stand for an unread record, by their distance from end
}

// find goes back to the next unclaimed record with this hash, and returns its offset.
func (m *matcher) find(ctx context.Context, hash uint64) (offset int64, found bool, err error) {
	for {
		candidate, ok, err := m.records.previous(ctx)
		if err != nil || !ok || candidate.hash == hash && !m.matched.has(m.end-candidate.offset) {
			return candidate.offset, ok, err
		}
	}
}

// claim keeps a copy from standing for a record of another partition too.
func (m *matcher) claim(offset int64) { m.matched.add(m.end - offset) }

// A bitSet holds numbers that are not negative, and takes a bit for each up to the largest.
type bitSet []uint64

func (s *bitSet) has(n int64) bool { return n/64 < int64(len(*s)) && (*s)[n/64]&(1<<(n%64)) != 0 }

func (s *bitSet) add(n int64) {
	for int64(len(*s)) <= n/64 {
		*s = append(*s, 0)
	}
	(*s)[n/64] |= 1 << (n % 64)
}
