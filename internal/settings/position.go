package settings

// Position names a place in a partition, which the broker turns into an offset.
type Position struct {
	Kind  PositionKind
	Value int64
}

// PositionKind says how to read a Position's value.
type PositionKind uint8

// The kinds of position.
const (
	AtStart  PositionKind = iota // the oldest retained record
	AtEnd                        // one past the last record
	AtOffset                     // offset Value
	AtLast                       // Value records before the end, or the start
	AtTime                       // the first record appended at or after Value (Unix ms), or the end
	AtListed                     // only in a seek: the offset that the request lists for the partition
)
