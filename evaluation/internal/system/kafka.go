package system

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir/evaluation/internal/result"
)

func kafkas() []System {
	server := &Server{Name: "kafka", install: installKafka, commands: kafkaCommands, ping: pingKafka, JIT: true}
	return []System{{
		System: describe("kafka-default", "one KRaft node, acks=all", result.SurvivesKill, result.Default),
		Server: server,
		Client: func(addr string) Client { return kafkaClient{addr: addr} },
	}, {
		System: describe("kafka-safest", "the same, with flush.messages=1", result.SurvivesCut, result.Safest),
		Server: server,
		Client: func(addr string) Client { return kafkaClient{addr, map[string]*string{"flush.messages": new("1")}} },
	}}
}

// kafkaJars is where the compatibility tests' installer puts the Kafka that they pin.
func kafkaJars() string {
	return filepath.Join(cmp.Or(os.Getenv("WEIR_COMPAT_CACHE"), filepath.Join(os.Getenv("HOME"), ".cache", "weir-compat")), "kafka")
}

func installKafka(ctx context.Context, e *Env) (map[string]string, error) {
	if _, err := run(exec.CommandContext(ctx, filepath.Join(e.Root, "compat", "install.sh"), "kafka")); err != nil {
		return nil, fmt.Errorf("it needs Java 17 or later, and Maven: %w", err)
	}
	java, err1 := run(exec.CommandContext(ctx, "java", "-version"))
	jars, err2 := filepath.Glob(filepath.Join(kafkaJars(), "kafka_*.jar"))
	return map[string]string{
		"kafka":    firstMatch(`kafka_[\d.]+-([\d.]+)\.jar`, strings.Join(jars, " ")),
		"java":     firstMatch(`version "(.+?)"`, java),
		"franz-go": linked("github.com/twmb/franz-go"),
	}, errors.Join(err1, err2)
}

// kafkaSettings are those of the server.properties that Kafka ships, but that deleted files go at once.
const kafkaSettings = `process.roles=broker,controller
node.id=%[4]d
listeners=PLAINTEXT://%[1]s,CONTROLLER://%[2]s
advertised.listeners=PLAINTEXT://%[1]s,CONTROLLER://%[2]s
controller.quorum.voters=%[5]s
controller.listener.names=CONTROLLER
log.dirs=%[3]s
offsets.topic.replication.factor=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
group.initial.rebalance.delay.ms=0
log.segment.delete.delay.ms=0
log.initial.task.delay.ms=0
`

// After a crash the controller waits out the old broker's session before it admits the new one.
const kafkaRestartSettings = "broker.session.timeout.ms=2000\nbroker.heartbeat.interval.ms=200\n"

func kafkaCommands(_ context.Context, e *Env, p *Process) ([]*exec.Cmd, error) {
	id, voters := kafkaQuorum(p)
	settings := fmt.Sprintf(kafkaSettings, p.addr(0), p.addr(1), p.Dir, id, voters)
	// The flags of kafka-server-start.sh, without its JMX port.
	flags := strings.Fields(`-Xms1G -Xmx1G -server -XX:+UseG1GC -XX:MaxGCPauseMillis=20 -XX:InitiatingHeapOccupancyPercent=35
		-XX:+ExplicitGCInvokesConcurrent -XX:MaxInlineLevel=15 -Djava.awt.headless=true`)
	quick := []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx1G"}
	if e.Restarts {
		settings, flags = settings+kafkaRestartSettings, quick
	}
	config, err := p.configure("server.properties", settings)
	if err != nil {
		return nil, err
	}
	java := func(flags []string, args ...string) *exec.Cmd {
		flags = append(flags, "-Djava.net.preferIPv4Stack=true", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", filepath.Join(kafkaJars(), "*"))
		return exec.Command("java", append(flags, args...)...)
	}
	if !exists(filepath.Join(p.Dir, "meta.properties")) {
		_, err = run(java(quick, "kafka.tools.StorageTool", "format", "--cluster-id", "d2Vpci1ldmFsdWF0aW9uIQ", "--config", config))
	}
	return one(java(flags, "kafka.Kafka", config)), err
}

func pingKafka(ctx context.Context, addr string) error {
	return kafkaClient{addr: addr}.admin(func(admin *kadm.Client) error {
		brokers, err := admin.ListBrokers(ctx)
		if err == nil && len(brokers) == 0 {
			return errors.New("no broker is registered yet")
		}
		return err
	})
}

// kafkaClient is the franz-go program, for Kafka and for Weir's Kafka listener alike.
type kafkaClient struct {
	addr    string
	configs map[string]*string
}

func (c kafkaClient) dial(opts ...kgo.Opt) (*kgo.Client, error) {
	// A new topic has no leader for a moment, and by default the client would look again only after 5 s.
	return kgo.NewClient(append(opts, kgo.SeedBrokers(addresses(c.addr)...), kgo.MetadataMinAge(kafkaRetry),
		kgo.RetryBackoffFn(func(int) time.Duration { return kafkaRetry }), kgo.RequestRetries(3000), kgo.UnknownTopicRetries(-1))...)
}

const kafkaRetry = 20 * time.Millisecond

func (c kafkaClient) admin(do func(*kadm.Client) error) error {
	client, err := c.dial()
	if err != nil {
		return err
	}
	defer client.Close()
	return do(kadm.NewClient(client))
}

func (c kafkaClient) Create(ctx context.Context, t Topic) error {
	return c.admin(func(admin *kadm.Client) error {
		names, partitions := topicsOf(t)
		replicas := len(addresses(c.addr))
		made, err := admin.CreateTopics(ctx, int32(partitions), int16(replicas), c.configs, names...)
		return errors.Join(err, made.Error())
	})
}

func (c kafkaClient) Delete(ctx context.Context, t Topic) error {
	return c.admin(func(admin *kadm.Client) error {
		names, _ := topicsOf(t)
		deleted, err := admin.DeleteTopics(ctx, names...)
		return errors.Join(err, deleted.Error())
	})
}

// Producer leaves compression off, as no other system compresses. The default linger keeps
// a batch together, and ProduceSync ends it as soon as the batch is whole.
func (c kafkaClient) Producer(_ context.Context, t Topic) (Producer, error) {
	client, err := c.dial(kgo.DefaultProduceTopic(t.Name), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.AllowIdempotentProduceCancellation())
	p := &kafkaProducer{client: client}
	if t.Separate {
		p.topics = partsOf(t)
	}
	return p, err
}

func (c kafkaClient) Read(ctx context.Context, t Topic, handle Handler) error {
	names, _ := topicsOf(t)
	return c.poll(ctx, handle, kgo.ConsumeTopics(names...))
}

// Consume commits as franz-go does by default: every 5 s, and on leaving.
func (c kafkaClient) Consume(ctx context.Context, t Topic, handle Handler) error {
	return c.poll(ctx, handle, kgo.ConsumeTopics(t.Name), kgo.ConsumerGroup(t.Name))
}

func (c kafkaClient) poll(ctx context.Context, handle Handler, opts ...kgo.Opt) error {
	client, err := c.dial(opts...)
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		for records := fetches.RecordIter(); !records.Done(); {
			if !handle(records.Next().Value) {
				return nil
			}
		}
		if err := fetches.Err(); err != nil {
			return err
		}
	}
}

type kafkaProducer struct {
	client   *kgo.Client
	topics   parts // nil if all records go to the client's default topic
	pointers []*kgo.Record
}

func (p *kafkaProducer) Send(ctx context.Context, batch []Record) error {
	for len(p.pointers) < len(batch) {
		p.pointers = append(p.pointers, new(kgo.Record))
	}
	for i, r := range batch {
		*p.pointers[i] = kgo.Record{Key: r.Key, Value: r.Value}
		if p.topics != nil {
			p.pointers[i].Topic = p.topics.of(r.Key)
		}
	}
	return p.client.ProduceSync(ctx, p.pointers[:len(batch)]...).FirstErr()
}

func (p *kafkaProducer) Close() error {
	p.client.Close()
	return nil
}
