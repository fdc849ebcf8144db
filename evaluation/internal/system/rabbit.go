package system

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weir/evaluation/internal/result"
)

// rabbitPrefetch is the most that a quorum queue allows.
const rabbitPrefetch = 2000

// A quorum queue always syncs before it confirms, so it is its own default and its
// own safest setting. The classic queue is here as the faster kind, and the default one.
func rabbits() []System {
	server := &Server{Name: "rabbitmq", install: installRabbit, commands: rabbitCommands, ping: pingRabbit}
	return []System{{
		System: describe("rabbitmq-classic", "durable classic queue, persistent messages, confirms", result.SurvivesKill, result.Default),
		Server: server,
		Client: func(addr string) Client { return rabbitClient{addr, amqp.QueueTypeClassic} },
	}, {
		System: describe("rabbitmq-quorum", "quorum queue of one member, confirms", result.SurvivesCut, result.Default, result.Safest),
		Server: server,
		Client: func(addr string) Client { return rabbitClient{addr, amqp.QueueTypeQuorum} },
	}}
}

func pingRabbit(_ context.Context, addr string) error {
	return rabbitClient{addr: addr}.with(func(*amqp.Channel) error { return nil })
}

func installRabbit(ctx context.Context, e *Env) (map[string]string, error) {
	if err := e.conda(ctx, "rabbitmq-server", rabbitVersion); err != nil {
		return nil, err
	}
	packages, err := filepath.Glob(filepath.Join(e.condaDir("rabbitmq-server", rabbitVersion), "conda-meta", "erlang-*"))
	return map[string]string{
		"rabbitmq":   rabbitVersion,
		"erlang":     firstMatch(`conda-meta/erlang-([\d.]+)`, strings.Join(packages, " ")),
		"amqp091-go": linked("github.com/rabbitmq/amqp091-go"),
	}, err
}

// rabbitCommands runs Erlang's port mapper as a child, not as the daemon it would
// become, and binds it and Erlang's own port to loopback. Naming the node at its start
// keeps RabbitMQ from probing that port, which it would do on every interface.
func rabbitCommands(_ context.Context, e *Env, p *Process) ([]*exec.Cmd, error) {
	place := rabbitPlaceOf(p)
	config, err1 := p.configure("rabbitmq.conf", fmt.Sprintf("listeners.tcp.default = %s\nlog.console = true\nlog.console.level = warning\nlog.file = false\n", p.Addr)+place.settings)
	plugins, err2 := p.configure("enabled_plugins", "[].\n")
	home := e.condaDir("rabbitmq-server", rabbitVersion)
	bin := filepath.Join(home, "bin")
	mapper := exec.Command(filepath.Join(bin, "epmd"), "-address", "127.0.0.1", "-port", p.port(1))
	server := exec.Command(filepath.Join(home, "lib", "rabbitmq", "sbin", "rabbitmq-server"))
	server.Env = append(os.Environ(),
		"PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"),
		"HOME="+place.first.scratch,
		"ERL_EPMD_ADDRESS=127.0.0.1",
		"ERL_EPMD_PORT="+place.first.port(1),
		"ERL_AFLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
		"RABBITMQ_ALLOW_INPUT=true", // makes the script exec the server instead of staying its parent
		"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=-noinput -sname "+place.name,
		"RABBITMQ_NODENAME="+place.name,
		"RABBITMQ_CONFIG_FILE="+config,
		"RABBITMQ_ENABLED_PLUGINS_FILE="+plugins,
		"RABBITMQ_MNESIA_BASE="+p.Dir,
		"RABBITMQ_LOG_BASE="+p.scratch,
	)
	if p != place.first {
		return one(server), errors.Join(err1, err2)
	}
	return []*exec.Cmd{mapper, server}, errors.Join(err1, err2)
}

// rabbitClient keeps each partition in a queue.
type rabbitClient struct{ addr, kind string }

func (c rabbitClient) dial() (*amqp.Connection, *amqp.Channel, error) {
	conn, err := amqp.Dial("amqp://" + c.addr)
	if err != nil {
		return nil, nil, err
	}
	channel, err := conn.Channel()
	if err != nil {
		return nil, nil, errors.Join(err, conn.Close())
	}
	return conn, channel, nil
}

func (c rabbitClient) with(do func(*amqp.Channel) error) error {
	conn, channel, err := c.dial()
	if err != nil {
		return err
	}
	return errors.Join(do(channel), conn.Close())
}

// eachQueue works on several connections at once, as a quorum queue is slow to make and to delete.
func (c rabbitClient) eachQueue(t Topic, do func(channel *amqp.Channel, queue string) error) error {
	const connections = 16
	var group errgroup.Group
	for queues := range slices.Chunk(partsOf(t), (t.Partitions+connections-1)/connections) {
		group.Go(func() error {
			return c.with(func(channel *amqp.Channel) error {
				for _, queue := range queues {
					if err := do(channel, queue); err != nil {
						return err
					}
				}
				return nil
			})
		})
	}
	return group.Wait()
}

func (c rabbitClient) Create(_ context.Context, t Topic) error {
	return c.eachQueue(t, func(channel *amqp.Channel, queue string) error {
		_, err := channel.QueueDeclare(queue, true, false, false, false, amqp.Table{amqp.QueueTypeArg: c.kind})
		return err
	})
}

func (c rabbitClient) Delete(_ context.Context, t Topic) error {
	return c.eachQueue(t, func(channel *amqp.Channel, queue string) error {
		_, err := channel.QueueDelete(queue, false, false, false)
		return err
	})
}

func (c rabbitClient) Producer(_ context.Context, t Topic) (Producer, error) {
	conn, channel, err := c.dial()
	if err != nil {
		return nil, err
	}
	return rabbitProducer{conn, channel, partsOf(t)}, channel.Confirm(false)
}

func (c rabbitClient) Read(ctx context.Context, t Topic, handle Handler) error {
	return c.deliver(ctx, t, true, handle)
}

func (c rabbitClient) Consume(ctx context.Context, t Topic, handle Handler) error {
	return c.deliver(ctx, t, false, handle)
}

func (c rabbitClient) deliver(ctx context.Context, t Topic, autoAck bool, handle Handler) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return c.with(func(channel *amqp.Channel) error {
		deliveries, err := subscribe(ctx, channel, t, autoAck)
		for n := 1; err == nil; n++ {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case d, open := <-deliveries:
				if !open {
					return amqp.ErrClosed
				}
				if !handle(d.Body) {
					return nil
				}
				if !autoAck && (t.Shared || n%ackEvery == 0) {
					err = d.Ack(true)
				}
			}
		}
		return err
	})
}

// subscribe gives the deliveries of all the topic's queues.
func subscribe(ctx context.Context, channel *amqp.Channel, t Topic, autoAck bool) (<-chan amqp.Delivery, error) {
	if err := channel.Qos(rabbitPrefetch, 0, false); err != nil {
		return nil, err
	}
	merged := make(chan amqp.Delivery, rabbitPrefetch)
	for _, queue := range partsOf(t) {
		deliveries, err := channel.Consume(queue, "", autoAck, false, false, false, nil)
		if err != nil || t.Partitions == 1 {
			return deliveries, err
		}
		go func() {
			for d := range deliveries {
				select {
				case merged <- d:
				case <-ctx.Done():
				}
			}
		}()
	}
	return merged, nil
}

type rabbitProducer struct {
	*amqp.Connection
	channel *amqp.Channel
	queues  parts
}

func (p rabbitProducer) Send(ctx context.Context, batch []Record) (err error) {
	confirms := make([]*amqp.DeferredConfirmation, len(batch))
	for i, r := range batch {
		message := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: r.Value}
		if confirms[i], err = p.channel.PublishWithDeferredConfirm("", p.queues.of(r.Key), false, false, message); err != nil {
			return err
		}
	}
	for _, confirm := range confirms {
		if acked, err := confirm.WaitContext(ctx); !acked {
			return errors.Join(errors.New("a record was not confirmed"), err)
		}
	}
	return nil
}
