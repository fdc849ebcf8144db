package weir_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
)

var quiet = slog.New(slog.DiscardHandler)

// connect starts a broker for an example, and dials it.
func connect() (c *weir.Client, stop func()) {
	dir, err := os.MkdirTemp("", "weir-example-")
	must(err)
	b, err := embedded.Start(embedded.Config{Dir: dir, Logger: quiet})
	must(err)
	c, err = weir.Dial(context.Background(), b.Addr(), weir.Logger(quiet))
	must(err)
	return c, func() { must(errors.Join(c.Close(), b.Close(), os.RemoveAll(dir))) }
}

func must(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func Example() {
	ctx := context.Background()
	c, stop := connect() // weir.Dial(ctx, "127.0.0.1:7420")
	defer stop()

	positions, err := c.Produce(ctx, "orders", weir.Record{Key: []byte("ada"), Value: []byte("two lamps")})
	must(err)
	fmt.Println("stored at offset", positions[0].Offset)

	must(c.Consume(ctx, "billing", []string{"orders"}, func(_ context.Context, m weir.Message) error {
		fmt.Printf("billing %s for %s\n", m.Key, m.Value)
		return nil
	}, weir.UntilEnd()))
	// Output:
	// stored at offset 0
	// billing ada for two lamps
}

func ExampleClient_Produce_errors() {
	c, stop := connect()
	defer stop()

	_, err := c.Produce(context.Background(), "scans", weir.Record{Value: make([]byte, 2<<20)})
	switch {
	case errors.Is(err, weir.ErrRejected):
		fmt.Println("not stored:", err)
	case errors.Is(err, weir.ErrOutcomeUnknown):
		fmt.Println("sending it again may store it twice:", err)
	}
	// Output: not stored: a record of 2097152 bytes is over the broker's max-record-bytes of 1048576
}

func ExampleClient_ProduceAsync() {
	ctx := context.Background()
	c, stop := connect()
	defer stop()

	for n := range 1000 {
		must(c.ProduceAsync(ctx, "readings", nil, weir.Record{Value: fmt.Append(nil, "reading ", n)}))
	}
	must(c.Flush(ctx))

	for m, err := range c.Read(ctx, "readings", weir.FromLast(2), weir.UntilEnd()) {
		must(err)
		fmt.Printf("%s\n", m.Value)
	}
	// Output:
	// reading 998
	// reading 999
}

func ExampleClient_ConsumeBatches() {
	ctx := context.Background()
	c, stop := connect()
	defer stop()
	_, err := c.Produce(ctx, "clicks", make([]weir.Record, 250)...)
	must(err)

	must(c.ConsumeBatches(ctx, "warehouse", []string{"clicks"}, func(_ context.Context, msgs []weir.Message) error {
		fmt.Println("inserting", len(msgs), "rows")
		return nil
	}, weir.BatchSize(100), weir.UntilEnd()))
	// Output:
	// inserting 100 rows
	// inserting 100 rows
	// inserting 50 rows
}

func ExampleDeadLetter() {
	ctx := context.Background()
	c, stop := connect()
	defer stop()
	_, err := c.Produce(ctx, "orders", weir.Record{Value: []byte("minus one lamp")})
	must(err)

	must(c.Consume(ctx, "billing", []string{"orders"}, func(_ context.Context, m weir.Message) error {
		fmt.Println("attempt", m.Attempt)
		return errors.New("bad quantity")
	}, weir.Attempts(2), weir.Backoff(time.Millisecond, time.Second), weir.DeadLetter("orders.dead"), weir.UntilEnd()))

	// Once the handler has been mended:
	sent, err := c.Redrive(ctx, "orders.dead", "")
	must(err)
	fmt.Println("sent back:", sent)
	// Output:
	// attempt 1
	// attempt 2
	// sent back: 1
}

func ExampleShared() {
	ctx := context.Background()
	c, stop := connect()
	defer stop()
	ada := []byte("ada") // jobs with one key run one at a time, in order
	_, err := c.Produce(ctx, "mail", weir.Record{Key: ada, Value: []byte("welcome")}, weir.Record{Key: ada}, weir.Record{Key: ada, Value: []byte("receipt")})
	must(err)

	must(c.Consume(ctx, "mailers", []string{"mail"}, func(_ context.Context, m weir.Message) error {
		switch {
		case len(m.Value) == 0:
			return weir.Permanent(errors.New("no text"))
		case m.Offset == 0 && m.Attempt == 1:
			return weir.RetryAfter(10*time.Millisecond, errors.New("the mail server is busy"))
		}
		fmt.Printf("sent %s at attempt %d\n", m.Value, m.Attempt)
		return nil
	}, weir.Shared(), weir.Concurrency(8), weir.DeadLetter("mail.dead"), weir.UntilEnd()))

	for m, err := range c.Read(ctx, "mail.dead", weir.UntilEnd()) {
		must(err)
		fmt.Printf("a dead letter for %s\n", m.Key)
	}
	// Output:
	// sent welcome at attempt 2
	// sent receipt at attempt 1
	// a dead letter for ada
}

func ExampleClient_SeekGroup() {
	ctx := context.Background()
	c, stop := connect()
	defer stop()
	_, err := c.CreateTopic(ctx, "orders", weir.Retention(7*24*time.Hour))
	must(err)
	_, err = c.Produce(ctx, "orders", make([]weir.Record, 10)...)
	must(err)

	_, err = c.SeekGroup(ctx, "billing", weir.Seek{Topic: "orders", To: weir.FromLast(3)})
	must(err)
	group, err := c.DescribeGroup(ctx, "billing")
	must(err)
	fmt.Println("lag:", group.Partitions[0].Lag)
	// Output: lag: 3
}
