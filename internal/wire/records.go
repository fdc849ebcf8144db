package wire

import "github.com/weirmq/weir/internal/errcode"

// Produce appends batches, each to its partition, in order.
type Produce struct {
	Batches []ProduceBatch
	Durable bool // answer only once they are on disk, in a fast topic too; see Welcome.Durable
}

// ProduceBatch is one batch and where it goes.
type ProduceBatch struct {
	Topic     uint64
	Partition int32
	Oldest    uint32 // the producer's oldest unresolved sequence in this partition
	Batch     []byte
}

func (m *Produce) fields(c *codec) {
	list(c, &m.Batches, func(c *codec, b *ProduceBatch) {
		c.id(&b.Topic)
		number(c, &b.Partition)
		number(c, &b.Oldest)
		c.bytes(&b.Batch)
	})
	c.lastFlag(&m.Durable)
}

// Produced answers Produce, with an entry for each batch in order.
type Produced struct{ Results []ProduceResult }

// ProduceResult is what became of one batch.
type ProduceResult struct {
	Err        *errcode.Error
	Offset     int64
	Partitions int32 // how many the topic has now
}

func (m *Produced) fields(c *codec) {
	resultList(c, &m.Results, func(c *codec, r *ProduceResult) {
		c.failure(&r.Err)
		number(c, &r.Offset)
		number(c, &r.Partitions)
	})
}

// Fetch reads from partitions, in the order given, until MaxBytes is spent. If
// none has anything it waits, until WaitMs passes or a newer fetch arrives.
type Fetch struct {
	WaitMs         uint32
	MaxBytes       int32
	PartitionBytes int32
	From           []FetchFrom
	Watch          []FetchWatch
}

// FetchFrom is where to read.
type FetchFrom struct {
	Topic     uint64
	Partition int32
	Offset    int64
}

// FetchWatch ends the wait when a topic no longer has this many partitions.
type FetchWatch struct {
	Topic      uint64
	Partitions int32
}

func (m *Fetch) fields(c *codec) {
	number(c, &m.WaitMs)
	number(c, &m.MaxBytes)
	number(c, &m.PartitionBytes)
	list(c, &m.From, func(c *codec, f *FetchFrom) {
		c.id(&f.Topic)
		number(c, &f.Partition)
		number(c, &f.Offset)
	})
	list(c, &m.Watch, func(c *codec, w *FetchWatch) {
		c.id(&w.Topic)
		number(c, &w.Partitions)
	})
}

// FetchPart is one partition's batches, or its error. A partition has at most
// one part in a fetch, and none if it has nothing new. The first batch may begin
// before the offset asked for.
type FetchPart struct {
	Topic      uint64
	Partition  int32
	Err        *errcode.Error
	Start, End int64
	Size       int32  // len(Batches), even if the sender streams them itself
	Batches    []byte // whole batches, one after another
}

func (m *FetchPart) fields(c *codec) {
	c.id(&m.Topic)
	number(c, &m.Partition)
	c.failure(&m.Err)
	number(c, &m.Start)
	number(c, &m.End)
	number(c, &m.Size)
	if c.decoding {
		m.Batches = c.take(uint64(m.Size))
	} else {
		c.buf = append(c.buf, m.Batches...)
	}
}

// Fetched ends a fetch.
type Fetched struct {
	Changed bool // a watched topic has grown or gone
}

func (m *Fetched) fields(c *codec) { c.flag(&m.Changed) }
