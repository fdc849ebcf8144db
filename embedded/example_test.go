package embedded_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
)

// A broker inside a program. What it stores is there the next time it starts.
func ExampleStart() {
	dir, err := os.MkdirTemp("", "weir")
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(produceOne(dir), produceOne(dir), os.RemoveAll(dir)); err != nil {
		log.Fatal(err)
	}
	// Output:
	// stored at offset 0
	// stored at offset 1
}

func produceOne(dir string) (err error) {
	b, err := embedded.Start(embedded.Config{Dir: dir, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.Close()) }()

	c, err := weir.Dial(context.Background(), b.Addr())
	if err != nil {
		return err
	}
	positions, err := c.Produce(context.Background(), "orders", weir.Record{Value: []byte("tea")})
	if err == nil {
		fmt.Println("stored at offset", positions[0].Offset)
	}
	return errors.Join(err, c.Close())
}
