package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/weirmq/weir"
)

// An order is a record's value. Its key is the customer, so that each customer's
// orders are handled in the order they were placed.
type order struct {
	ID       int    `json:"id"`
	Customer string `json:"customer"`
	Cents    int    `json:"cents"`
}

// nthOrder is what the shop places. The one in the middle cannot be billed.
func nthOrder(n, of int) order {
	o := order{ID: n, Customer: fmt.Sprintf("customer-%d", n%97), Cents: 500 + n*37%9500}
	if n == of/2 {
		o.Cents = -o.Cents
	}
	return o
}

func (cfg config) deadLetters() string { return cfg.topic + ".dead" }

// shop places orders at a steady rate.
func shop(ctx context.Context, c *weir.Client, cfg config) error {
	start := time.Now()
	for n := range cfg.orders {
		time.Sleep(time.Until(start.Add(time.Duration(n) * time.Second / time.Duration(cfg.rate))))
		o := nthOrder(n, cfg.orders)
		value, err := json.Marshal(o)
		if err != nil {
			return err
		}
		if err := c.ProduceAsync(ctx, cfg.topic, nil, weir.Record{Key: []byte(o.Customer), Value: value}); err != nil {
			return err
		}
	}
	return c.Flush(ctx) // only now is every order known to be on disk
}

// billing charges each order exactly once, though it may be given one twice,
// because the ledger refuses an id that it already has.
func billing(ctx context.Context, c *weir.Client, cfg config) error {
	books := newLedger(cfg.dir)
	crash := crasher{left: cfg.crashAfter}
	return c.ConsumeBatches(ctx, "billing", []string{cfg.topic}, func(_ context.Context, msgs []weir.Message) error {
		orders := make([]order, len(msgs))
		for i, m := range msgs {
			if err := json.Unmarshal(m.Value, &orders[i]); err != nil {
				return err
			}
			if o := orders[i]; o.Cents <= 0 {
				return fmt.Errorf("order %d is for %d cents", o.ID, o.Cents)
			}
		}
		if err := books.charge(orders); err != nil {
			return weir.Outage(err) // the ledger's fault, so the orders must not be dead-lettered
		}
		crash.after(len(orders))
		return nil
	}, weir.Attempts(3), weir.DeadLetter(cfg.deadLetters()))
}

// email confirms each order at least once. A sent email cannot be called back,
// so it commits after each one: a crash repeats one email at most.
func email(ctx context.Context, c *weir.Client, cfg config) error {
	outbox, err := os.OpenFile(filepath.Join(cfg.dir, emailFile), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	crash := crasher{left: cfg.crashAfter}
	err = c.Consume(ctx, "email", []string{cfg.topic}, func(_ context.Context, m weir.Message) error {
		if _, err := fmt.Fprintf(outbox, "%s\n", m.Value); err != nil {
			return weir.Outage(err)
		}
		crash.after(1)
		return nil
	}, weir.CommitEachRecord())
	return errors.Join(err, outbox.Close())
}

// crashExit is the exit status of a worker that crashed on purpose.
const crashExit = 70

// A crasher ends the process at the worst moment: the work is done, and Weir has
// not been told.
type crasher struct{ left int }

func (c *crasher) after(orders int) {
	if c.left > 0 && c.left <= orders {
		os.Exit(crashExit)
	}
	c.left -= orders
}
