package compat

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"

	"github.com/IBM/sarama"
	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kgo"
)

// eachBatch reads a producer's input, and passes send what precedes each empty line.
func eachBatch[R any](in io.Reader, record func(key, value []byte) R, send func([]R) error) error {
	var batch []R
	lines := bufio.NewScanner(in)
	for lines.Scan() {
		if key, value, ok := strings.Cut(lines.Text(), ":"); ok {
			batch = append(batch, record([]byte(key), []byte(value)))
		} else if len(batch) > 0 {
			if err := send(batch); err != nil {
				return err
			}
			batch = nil
		}
	}
	return lines.Err()
}

// resending makes send do what an application must, if its client's few retries can run out while
// a cluster changes its leader. It leaves send as it is for one machine.
func resending[R any](ctx context.Context, j job, send func([]R) error) func([]R) error {
	const attempts = 10
	return func(batch []R) error {
		err := send(batch)
		for i := 1; i < attempts && err != nil && ctx.Err() == nil && len(j.addresses()) > 1; i++ {
			j.log.println("sending a batch again, after:", err)
			err = send(batch)
		}
		return err
	}
}

func franzProduce(ctx context.Context, j job) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(j.addresses()...), kgo.DefaultProduceTopic(j.topic))
	if err != nil {
		return err
	}
	defer client.Close()
	return eachBatch(j.in, kgo.KeySliceRecord, func(batch []*kgo.Record) error {
		return client.ProduceSync(ctx, batch...).FirstErr()
	})
}

func franzConsume(ctx context.Context, j job) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(j.addresses()...), kgo.ConsumeTopics(j.topic), kgo.ConsumerGroup(j.group))
	if err != nil {
		return err
	}
	defer client.Close()
	for ctx.Err() == nil {
		fetches := client.PollFetches(ctx)
		fetches.EachError(func(_ string, _ int32, err error) { j.log.println(err) })
		fetches.EachRecord(func(r *kgo.Record) { j.print(int(r.Partition), r.Value) })
	}
	return nil
}

func saramaProduce(ctx context.Context, j job) error {
	producer, err := sarama.NewSyncProducer(j.addresses(), nil)
	if err != nil {
		return err
	}
	message := func(key, value []byte) *sarama.ProducerMessage {
		return &sarama.ProducerMessage{Topic: j.topic, Key: sarama.ByteEncoder(key), Value: sarama.ByteEncoder(value)}
	}
	return errors.Join(eachBatch(j.in, message, resending(ctx, j, producer.SendMessages)), producer.Close())
}

func saramaConsume(ctx context.Context, j job) error {
	group, err := sarama.NewConsumerGroup(j.addresses(), j.group, nil)
	if err != nil {
		return err
	}
	// Consume returns at each rebalance, and when the broker is away.
	for ctx.Err() == nil {
		if err := group.Consume(ctx, []string{j.topic}, saramaHandler{j}); err != nil {
			j.log.println(err)
		}
	}
	return group.Close()
}

type saramaHandler struct{ job }

func (saramaHandler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (saramaHandler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (h saramaHandler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for m := range claim.Messages() {
		h.print(int(m.Partition), m.Value)
		session.MarkMessage(m, "")
	}
	return nil
}

func kafkaGoProduce(ctx context.Context, j job) error {
	// The one setting that is not a default: without it, a Writer waits for no acknowledgement.
	writer := &kafkago.Writer{Addr: kafkago.TCP(j.addresses()...), Topic: j.topic, RequiredAcks: kafkago.RequireAll}
	message := func(key, value []byte) kafkago.Message { return kafkago.Message{Key: key, Value: value} }
	write := func(batch []kafkago.Message) error { return writer.WriteMessages(ctx, batch...) }
	return errors.Join(eachBatch(j.in, message, resending(ctx, j, write)), writer.Close())
}

func kafkaGoConsume(ctx context.Context, j job) error {
	reader := kafkago.NewReader(kafkago.ReaderConfig{Brokers: j.addresses(), Topic: j.topic, GroupID: j.group})
	for ctx.Err() == nil {
		m, err := reader.FetchMessage(ctx)
		if err == nil {
			j.print(m.Partition, m.Value)
			err = reader.CommitMessages(ctx, m)
		}
		if err != nil {
			j.log.println(err)
		}
	}
	return reader.Close()
}
