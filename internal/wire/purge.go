package wire

// Purge drops the records before an offset in some partitions of a topic.
type Purge struct {
	Topic      uint64
	Partitions []int32 // in rising order
	Before     []int64 // one for each of Partitions
}

func (m *Purge) fields(c *codec) {
	c.id(&m.Topic)
	list(c, &m.Partitions, number[int32])
	list(c, &m.Before, number[int64])
}

// Purged answers Purge, with each partition's new start.
type Purged struct{ Starts []int64 }

func (m *Purged) fields(c *codec) { list(c, &m.Starts, number[int64]) }
