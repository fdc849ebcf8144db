package compat

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/weirmq/weir"
)

func eachDriver(t *testing.T, test func(*testing.T, driver)) {
	t.Parallel()
	for _, d := range drivers() {
		t.Run(d.name, func(t *testing.T) {
			t.Parallel()
			d.need(t)
			test(t, d)
		})
	}
}

// batch is how many records each step sends.
const batch = 200

func awaitBatch(t *testing.T, prefix string, consumers ...*running) (values map[string]int) {
	t.Helper()
	eventually(t, "all of "+prefix+" is received", func() bool {
		values, _ = received(prefix+"-", consumers...)
		return len(values) == batch
	})
	return values
}

func exactlyOnce(t *testing.T, values map[string]int) {
	t.Helper()
	for value, times := range values {
		if times != 1 {
			t.Fatalf("%s was received %d times", value, times)
		}
	}
}

// awaitFlow sends records until the consumers have read them from that many
// partitions each. By default most clients skip what came before they were ready.
func awaitFlow(t *testing.T, prefix string, producer *running, partitions int, consumers ...*running) {
	t.Helper()
	var sent time.Time
	eventually(t, prefix+": records flow to every consumer", func() bool {
		if time.Since(sent) > 1200*time.Millisecond { // kafka-go sends once a second
			sent = time.Now()
			producer.send(prefix, 32)
		}
		for _, c := range consumers {
			if _, from := received(prefix, c); len(from) < partitions {
				return false
			}
		}
		return true
	})
}

// TestLife takes each client through a group's life.
func TestLife(t *testing.T) {
	eachDriver(t, func(t *testing.T, d driver) {
		b := newBroker(t)
		b.create("orders", 4)
		j := job{address: b.kafka, topic: "orders", group: "billing"}
		producer, first := start(t, d.produce, j), start(t, d.consume, j)
		awaitFlow(t, "starting", producer, 4, first)
		producer.send("alone", batch)
		exactlyOnce(t, awaitBatch(t, "alone", first))

		second := start(t, d.consume, j)
		awaitFlow(t, "joining", producer, 2, first, second)
		producer.send("shared", batch)
		exactlyOnce(t, awaitBatch(t, "shared", first, second))
		for _, c := range []*running{first, second} {
			if _, partitions := received("shared", c); len(partitions) != 2 {
				t.Fatalf("one of two members read partitions %v of 4", partitions)
			}
		}
		b.awaitCommits(j.group)

		b.kill()
		b.start()
		eventually(t, "both members are back", func() bool { return len(b.group(j.group).Members) == 2 })
		awaitFlow(t, "restarting", producer, 2, first, second)
		producer.send("restarted", batch)
		awaitBatch(t, "restarted", first, second)

		second.stop()
		producer.send("inherited", batch)
		awaitBatch(t, "inherited", first)
		b.awaitCommits(j.group)
		first.stop()
		if members := b.group(j.group).Members; len(members) > 0 {
			t.Fatalf("%v did not leave", members)
		}

		producer.send("resumed", batch)
		producer.finish()
		third := start(t, d.consume, j)
		exactlyOnce(t, awaitBatch(t, "resumed", third))
		if all, _ := received("", third); len(all) != batch {
			t.Fatalf("a member that resumed got %d values, of %d that were new", len(all), batch)
		}
		third.stop()
	})
}

// damage spoils the stored batch that holds value.
func damage(t *testing.T, b *broker, value string) {
	t.Helper()
	segments, err := filepath.Glob(filepath.Join(b.dir, "topics", "*", "*", "*.log"))
	check(t, err)
	for _, path := range segments {
		data, err := os.ReadFile(path)
		check(t, err)
		if at := bytes.Index(data, []byte(value)); at >= 0 {
			data[at] ^= 1
			check(t, os.WriteFile(path, data, 0o600))
			return
		}
	}
	t.Fatalf("no segment holds %s", value)
}

// TestWeirFeatures shows each client what Weir does and Kafka does not: gaps that
// repair leaves, a start in the middle of a batch, and the seek of a running group.
func TestWeirFeatures(t *testing.T) {
	eachDriver(t, func(t *testing.T, d driver) {
		b := newBroker(t)
		b.create("orders", 2, weir.Capacity(3*batch))
		b.produce("orders", numbered("expired", 0, batch+batch/2)...) // of which the newest third is retained
		b.produce("orders", numbered("lost-inside", 0, batch/2)...)
		b.produce("orders", numbered("kept", 0, 2*batch)...)
		b.produce("orders", numbered("ahead", 1, batch)...)
		b.produce("orders", numbered("lost-at-the-end", 1, batch)...)
		check(t, b.cmd.Process.Signal(os.Interrupt))
		check(t, b.cmd.Wait())
		damage(t, b, "lost-inside-7")
		damage(t, b, "lost-at-the-end-7")
		run(t, "", weirCommand("repair", "--data", b.dir, "--yes")...)
		b.start()

		j := job{address: b.kafka, topic: "orders", group: "billing"}
		seek := func(to weir.Origin, partitions ...int) {
			_, err := b.SeekGroup(deadline(t), j.group, weir.Seek{Topic: j.topic, To: to, Partitions: partitions})
			check(t, err)
		}
		seek(weir.FromStart())
		consumer := start(t, d.consume, j)
		awaitValues := func(what string, count int) (values map[string]int) {
			eventually(t, what, func() bool { values, _ = received("", consumer); return len(values) >= count })
			return values
		}
		values := awaitValues("all that is left is received", batch/2+3*batch)
		exactlyOnce(t, values)
		if len(values) != batch/2+3*batch || values[fmt.Sprint("expired-", batch)] != 1 {
			t.Fatalf("got %d values", len(values))
		}
		b.produce("orders", numbered("behind", 1, batch)...)
		exactlyOnce(t, awaitBatch(t, "behind", consumer))
		b.awaitCommits(j.group)

		seek(weir.FromLast(10), 1)
		eventually(t, "the member has gone back", func() bool {
			values, _ = received("behind", consumer)
			return values[fmt.Sprint("behind-", batch-1)] >= 2
		})
		if before, at := values[fmt.Sprint("behind-", batch-11)], values[fmt.Sprint("behind-", batch-10)]; before != 1 || at < 2 {
			t.Fatalf("after a seek, the record before it has come %d times and the one at it %d", before, at)
		}

		_, err := b.AlterTopic(deadline(t), j.topic, weir.Partitions(3))
		check(t, err)
		b.produce("orders", numbered("grown", 2, batch)...)
		awaitBatch(t, "grown", consumer)
		consumer.stop()
	})
}
