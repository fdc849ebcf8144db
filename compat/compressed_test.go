package compat

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/weirmq/weir"
)

func TestEveryClientReadsACompressedTopic(t *testing.T) {
	eachDriver(t, func(t *testing.T, d driver) {
		const batches, purged = 40, batch / 2
		b := newBroker(t)
		b.create("readings", 1, weir.Compression("zstd"), weir.SegmentBytes(16<<10))
		for i := range batches {
			b.produce("readings", numbered(fmt.Sprint("reading", i), 0, batch)...)
		}
		eventually(t, "only the newest segment is plain", func() bool {
			plain, _ := filepath.Glob(filepath.Join(b.dir, "topics", "*", "0", "*.log")) // the pattern is sound
			compressed, _ := filepath.Glob(filepath.Join(b.dir, "topics", "*", "0", "*.zlog"))
			return len(plain) == 1 && len(compressed) > 1
		})

		j := job{address: b.kafka, topic: "readings", group: "lake"}
		_, err := b.SeekGroup(deadline(t), j.group, weir.Seek{Topic: j.topic, To: weir.FromStart()})
		check(t, err)
		_, err = b.PurgeTopic(deadline(t), j.topic, weir.Purge{Before: weir.FromOffset(purged)}) // inside a batch
		check(t, err)
		consumer := start(t, d.consume, j)
		awaitBatch(t, fmt.Sprint("reading", batches-1), consumer)
		values, _ := received("reading", consumer)
		exactlyOnce(t, values)
		if len(values) != batches*batch-purged {
			t.Fatalf("got %d values", len(values))
		}
		consumer.stop()
	})
}
