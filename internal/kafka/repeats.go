package kafka

// An admin request may name the same thing twice. The reply names it once.

import "iter"

var errNamedTwice = refuse(invalidRequest, "the request names this more than once")

// distinct yields the first entry with each key, and whether a later entry has that key too.
func distinct[E any, K comparable](entries []E, key func(E) K) iter.Seq2[E, bool] {
	return func(yield func(E, bool) bool) {
		counts := map[K]int{}
		for _, entry := range entries {
			counts[key(entry)]++
		}
		for _, entry := range entries {
			count, first := counts[key(entry)]
			delete(counts, key(entry))
			if first && !yield(entry, count > 1) {
				return
			}
		}
	}
}

// itself is the key of an entry that is only a name.
func itself(name string) string { return name }
