package system

import (
	"context"
	"errors"
	"log/slog"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/evaluation/internal/result"
	"github.com/weirmq/weir/internal/settings"
)

func weirs() []System {
	// The Kafka listener has a process of its own, so that the others run Weir as it comes.
	native := &Server{Name: "weir", install: buildWeir, commands: weirCommands(false), ping: pingWeir}
	kafka := &Server{Name: "weir-kafka", install: buildWeir, commands: weirCommands(true), ping: pingKafka}
	slow := &Server{Name: "weir-slow", install: buildWeir, ping: pingWeir,
		commands: func(_ context.Context, _ *Env, p *Process) ([]*exec.Cmd, error) {
			return self("weir", p.Addr, p.Dir, SlowSync.String(), "", "")
		},
	}
	mode := func(server *Server, name, durability, note, ack string) System {
		return System{
			System: describe(name, "--durability "+durability+note, ack),
			Server: server,
			Client: func(addr string) Client { return weirClient{addr, durability} },
		}
	}
	const simulated = ", simulated 5 ms disk"
	confirm := mode(native, "weir-confirm", "sync", ", and workers with CommitEachRecord", result.SurvivesCut)
	confirm.Confirms = true
	return []System{
		mode(native, "weir-sync", "sync", " (the default)", result.SurvivesCut),
		mode(native, "weir-interval", "interval", "", result.SurvivesCut),
		mode(native, "weir-fast", "fast", "", result.SurvivesKill),
		confirm,
		{
			System: describe("weir-kafka", "sync, through the Kafka listener and franz-go", result.SurvivesCut),
			Server: kafka,
			Client: func(addr string) Client { return kafkaClient{addr: addr} },
		},
		mode(slow, "slow-sync", "sync", simulated, result.SurvivesCut),
		mode(slow, "slow-interval", "interval", simulated, result.SurvivesCut),
		mode(slow, "slow-fast", "fast", simulated, result.SurvivesKill),
	}
}

// Weir is the weir program, once a Weir system is installed.
func (e *Env) Weir() string { return filepath.Join(e.Work, "bin", "weir") }

func buildWeir(ctx context.Context, e *Env) (map[string]string, error) {
	if exists(e.Weir()) {
		return nil, nil
	}
	_, err := run(weirBuild(ctx, e.Root, e.Weir()))
	return map[string]string{"franz-go": linked("github.com/twmb/franz-go")}, err
}

func weirBuild(ctx context.Context, source, program string) *exec.Cmd {
	return exec.CommandContext(ctx, "go", "build", "-C", source, "-o", program, "./cmd/weir")
}

func weirCommands(kafka bool) func(context.Context, *Env, *Process) ([]*exec.Cmd, error) {
	return func(_ context.Context, e *Env, p *Process) ([]*exec.Cmd, error) {
		args := []string{"serve", "--data", p.Dir, "--metrics", p.addr(2)}
		switch {
		case e.Profiles != "" && kafka:
			return self("weir", p.addr(1), p.Dir, "0s", filepath.Join(e.Profiles, "kafka-listener.prof"), p.Addr)
		case kafka:
			return one(exec.Command(e.Weir(), append(args, "--listen", p.addr(1), "--kafka", p.Addr)...)), nil
		case e.Profiles != "":
			return self("weir", p.Addr, p.Dir, "0s", filepath.Join(e.Profiles, "server.prof"), "")
		default:
			return one(exec.Command(e.Weir(), append(args, "--listen", p.Addr)...)), nil
		}
	}
}

func pingWeir(ctx context.Context, addr string) error {
	return weirClient{addr: addr}.with(ctx, func(client *weir.Client) error {
		_, err := client.ListTopics(ctx)
		return err
	})
}

type weirClient struct{ addr, durability string }

func (c weirClient) dial(ctx context.Context) (*weir.Client, error) {
	return weir.Dial(ctx, c.addr, weir.RetryFor(5*time.Second), weir.Logger(slog.New(slog.DiscardHandler)))
}

func (c weirClient) with(ctx context.Context, do func(*weir.Client) error) error {
	client, err := c.dial(ctx)
	if err != nil {
		return err
	}
	return errors.Join(do(client), client.Close())
}

func (c weirClient) eachTopic(ctx context.Context, t Topic, do func(client *weir.Client, name string, partitions int) error) error {
	return c.with(ctx, func(client *weir.Client) error {
		names, partitions := topicsOf(t)
		for _, name := range names {
			if err := do(client, name, partitions); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c weirClient) Create(ctx context.Context, t Topic) error {
	return c.eachTopic(ctx, t, func(client *weir.Client, name string, partitions int) error {
		_, err := client.CreateTopic(ctx, name, weir.Partitions(partitions), weir.Durability(c.durability))
		return err
	})
}

func (c weirClient) Delete(ctx context.Context, t Topic) error {
	return c.eachTopic(ctx, t, func(client *weir.Client, name string, _ int) error { return client.DeleteTopic(ctx, name) })
}

func (c weirClient) WithSmallSegments(ctx context.Context, t Topic, fill func(segmentBytes int) error) error {
	const smallest = 4 << 10
	return c.with(ctx, func(client *weir.Client) error {
		if _, err := client.AlterTopic(ctx, t.Name, weir.SegmentBytes(smallest)); err != nil {
			return err
		}
		if err := fill(smallest); err != nil {
			return err
		}
		_, err := client.AlterTopic(ctx, t.Name, weir.SegmentBytes(settings.Default().SegmentBytes))
		return err
	})
}

func (c weirClient) Producer(ctx context.Context, t Topic) (Producer, error) {
	client, err := c.dial(ctx)
	if t.Separate {
		return weirTopicsProducer{client, partsOf(t)}, err
	}
	return &weirProducer{Client: client, topic: t.Name}, err
}

func (c weirClient) Read(ctx context.Context, t Topic, handle Handler) error {
	return c.with(ctx, func(client *weir.Client) error {
		names, _ := topicsOf(t)
		for batch, err := range client.ReadBatches(ctx, names) {
			if err != nil || !handleAll(batch, handle) {
				return err
			}
		}
		return ctx.Err()
	})
}

// Consume commits as the client does by default: durably, after each batch.
func (c weirClient) Consume(ctx context.Context, t Topic, handle Handler) error {
	return c.with(ctx, func(client *weir.Client) error {
		err := client.ConsumeBatches(ctx, t.Name, []string{t.Name}, func(_ context.Context, batch []weir.Message) error {
			if !handleAll(batch, handle) {
				return weir.Stop(nil)
			}
			return nil
		})
		return errors.Join(err, ctx.Err())
	})
}

func handleAll(batch []weir.Message, handle Handler) bool {
	for i := range batch {
		if !handle(batch[i].Value) {
			return false
		}
	}
	return true
}

type weirProducer struct {
	*weir.Client
	topic   string
	records []weir.Record
}

func (p *weirProducer) Send(ctx context.Context, batch []Record) error {
	p.records = p.records[:0]
	for _, r := range batch {
		p.records = append(p.records, weir.Record{Key: r.Key, Value: r.Value})
	}
	_, err := p.Produce(ctx, p.topic, p.records...)
	return err
}

// weirTopicsProducer spreads a batch over topics. One call of Produce has one topic.
type weirTopicsProducer struct {
	*weir.Client
	topics parts
}

func (p weirTopicsProducer) Send(ctx context.Context, batch []Record) error {
	for _, r := range batch {
		if err := p.ProduceAsync(ctx, p.topics.of(r.Key), nil, weir.Record{Key: r.Key, Value: r.Value}); err != nil {
			return err
		}
	}
	return p.Flush(ctx)
}
