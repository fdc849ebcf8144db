package kafka

import (
	"runtime"
	"sync"

	"github.com/weirmq/weir/internal/record"
)

// A bench is the scratch memory for translating. Work that can need much more
// than its request's own size (inflating, reading the log) takes one of a few
// turns first, so that this memory does not grow with the number of clients. No
// turn is held while waiting for a client.
type bench struct {
	inflater
	out  encoder
	weir []byte // batches in Weir's format
	in   record.Record
}

var benchPool = sync.Pool{New: func() any { return new(bench) }}

func takeBench() *bench {
	b, _ := benchPool.Get().(*bench)
	return b
}

type turns chan struct{}

func newTurns() turns { return make(turns, max(4, runtime.GOMAXPROCS(0))) }
func (t turns) take() { t <- struct{}{} }
func (t turns) end()  { <-t }
