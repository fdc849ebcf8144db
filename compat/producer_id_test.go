package compat

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/IBM/sarama"

	core "github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/kafka"
	"github.com/weirmq/weir/internal/listener"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// idempotentDrivers has a producer for each client that can be idempotent.
func idempotentDrivers() []driver {
	all := []driver{
		{name: "confluent-kafka", needs: "python", produce: tunedProducer("enable.idempotence=true")},
		{name: "kafkajs", needs: "js", produce: external(func(j job) []string {
			return []string{"node", "js/idempotent.js", j.address, j.topic}
		})},
		{name: "sarama", produce: saramaProduceIdempotently},
	}
	for _, d := range drivers() {
		switch d.name {
		case "java", "kafka-python", "franz-go": // idempotent by default
			all = append(all, d)
		}
	}
	return all
}

func saramaProduceIdempotently(_ context.Context, j job) error {
	config := sarama.NewConfig()
	config.Producer.Idempotent = true
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Producer.Return.Successes = true
	config.Net.MaxOpenRequests = 1
	producer, err := sarama.NewSyncProducer([]string{j.address}, config)
	if err != nil {
		return err
	}
	message := func(key, value []byte) *sarama.ProducerMessage {
		return &sarama.ProducerMessage{Topic: j.topic, Key: sarama.ByteEncoder(key), Value: sarama.ByteEncoder(value)}
	}
	return errors.Join(eachBatch(j.in, message, producer.SendMessages), producer.Close())
}

// fullDiskBroker runs in this process. Its writes fail until it has refused InitProducerId twice.
type fullDiskBroker struct {
	address  string
	topic    *core.Topic
	refusals atomic.Int32
}

func newFullDiskBroker(t *testing.T, topic string) *fullDiskBroker {
	t.Helper()
	disk := simfs.New()
	logger := slog.New(slog.DiscardHandler)
	opened, err := core.Open(core.Config{Dir: "/data", FS: disk, Logger: logger})
	check(t, err)

	b := &fullDiskBroker{}
	countRefusal := func(request string, _ errcode.Code) {
		if request == "kafka_init_producer_id" {
			b.refusals.Add(1)
		}
	}
	listeners := listener.NewSet(listener.Config{Broker: opened, Logger: logger, OnError: countRefusal})
	t.Cleanup(func() {
		disk.Intercept(nil)
		listeners.Close()
		check(t, opened.Close())
	})
	b.topic, err = opened.CreateTopic(topic)
	check(t, err)
	b.address, err = kafka.Listen(listeners, "127.0.0.1:0", "")
	check(t, err)

	disk.Intercept(func(op simfs.Op) error {
		if op.Kind == simfs.Write && b.refusals.Load() < 2 {
			return syscall.ENOSPC
		}
		return nil
	})
	return b
}

func TestIdempotentProducersAskAgainForAnID(t *testing.T) {
	t.Parallel()
	for _, d := range idempotentDrivers() {
		t.Run(d.name, func(t *testing.T) {
			t.Parallel()
			need(t, d.needs)
			if d.name == "java" {
				check(t, buildJava())
			}
			b := newFullDiskBroker(t, "orders")
			producer := start(t, d.produce, job{address: b.address, topic: "orders"})
			producer.send("order", batch)
			producer.finish()

			if refusals := b.refusals.Load(); refusals < 2 {
				t.Fatalf("InitProducerId was refused %d times", refusals)
			}
			var stored int64
			for _, p := range b.topic.Partitions() {
				_, end := p.Range()
				stored += end
			}
			if stored != batch {
				t.Fatalf("%d records are stored, of %d", stored, batch)
			}
		})
	}
}
