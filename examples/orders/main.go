// Orders is a small order pipeline on Weir.
//
// An order service produces orders. Two groups, billing and email, read them
// independently, each with several workers. One worker of each group crashes
// before it can commit, and one order cannot be billed. At the end, what the
// workers really wrote is checked against what was ordered.
//
//	go run ./examples/orders
//
// That embeds a broker, and starts each role as a process of its own. With
// --broker it uses a running one instead, and with --role it is one role alone:
//
//	go run ./examples/orders --broker 127.0.0.1:7420 --dir books --role billing
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/weirmq/weir"
)

type config struct {
	broker, role, topic, dir string
	orders, rate, crashAfter int
	supervised               bool
}

func main() {
	var cfg config
	flag.StringVar(&cfg.broker, "broker", "", "the `address` of a running broker (default: embed one)")
	flag.StringVar(&cfg.role, "role", "", "run one `role` alone: shop, billing, email or reconcile")
	flag.StringVar(&cfg.topic, "topic", "demo-orders", "the topic's `name`, for a role alone")
	flag.StringVar(&cfg.dir, "dir", "", "the `directory` of the ledger and the emails, for a role alone")
	flag.IntVar(&cfg.orders, "orders", 5000, "how many orders to place")
	flag.IntVar(&cfg.rate, "rate", 1000, "orders per second")
	flag.IntVar(&cfg.crashAfter, "crash-after", 0, "crash this worker after `n` orders")
	flag.BoolVar(&cfg.supervised, "supervised", false, "stop when standard input closes")
	flag.Parse()
	if err := cfg.check(); err != nil {
		fmt.Fprintln(os.Stderr, "orders:", err)
		os.Exit(2)
	}
	if err := run(cfg); err != nil {
		fmt.Fprintln(os.Stderr, "orders:", err)
		os.Exit(1)
	}
}

var roles = map[string]func(context.Context, *weir.Client, config) error{
	"shop": shop, "billing": billing, "email": email, "reconcile": reconcile,
}

func (cfg config) check() error {
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected argument %q; see --help", flag.Arg(0))
	case cfg.orders < 100 || cfg.rate < 1:
		return errors.New("--orders must be at least 100, and --rate at least 1")
	case cfg.role == "":
	case roles[cfg.role] == nil:
		return fmt.Errorf("there is no role %q: use shop, billing, email or reconcile", cfg.role)
	case cfg.broker == "" || cfg.dir == "":
		return errors.New("--role needs --broker and --dir")
	}
	return nil
}

func run(cfg config) error {
	ctx, cancel := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer cancel()
	if cfg.role == "" {
		return demo(ctx, cfg)
	}
	if cfg.supervised {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin) // however it ends, the supervisor is gone
			cancel()
		}()
	}
	if err := os.MkdirAll(cfg.dir, 0o700); err != nil {
		return err
	}
	c, err := dial(ctx, cfg)
	if err != nil {
		return err
	}
	return errors.Join(roles[cfg.role](ctx, c, cfg), c.Close())
}

func dial(ctx context.Context, cfg config) (*weir.Client, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	name := fmt.Sprintf("%s-%d", cmp.Or(cfg.role, "demo"), os.Getpid())
	return weir.Dial(ctx, cfg.broker, weir.Name(name), weir.Logger(warnings()))
}

func warnings() *slog.Logger {
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
}
