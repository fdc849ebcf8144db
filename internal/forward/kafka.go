package forward

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// pingsPerSilence is how often a cluster is asked whether it is there. franz-go
// connects again by itself, and does not say when it is doing so.
const pingsPerSilence = 5

// A kafkaSide is a Kafka cluster. It has one client for everything but a membership.
type kafkaSide struct {
	config   *Config
	endpoint Endpoint
	outage   *outage
	client   *kgo.Client

	buffering bufferingLock

	// What franz-go is told of each topic that is produced to, and what it has seen.
	mu         sync.Mutex
	batchBytes map[string]int
	partitions map[string]int
}

func newKafkaSide(config *Config, e Endpoint, away *outage) (*kafkaSide, error) {
	k := &kafkaSide{config: config, endpoint: e, outage: away, batchBytes: map[string]int{}, partitions: map[string]int{}}
	var err error
	k.client, err = kgo.NewClient(slices.Concat(k.connectionOptions(), k.producerOptions())...)
	return k, err
}

func (k *kafkaSide) close() { k.client.Close() }

func (k *kafkaSide) connectionOptions() []kgo.Opt {
	options := []kgo.Opt{
		kgo.SeedBrokers(k.endpoint.Hosts...),
		kgo.ClientID(k.config.Name),
		kgo.Dialer(k.dial),
		kgo.RequestTimeoutOverhead(max(k.config.Silence, time.Second)),
		kgo.RetryBackoffFn(func(failures int) time.Duration { return min(firstPause<<min(failures, 10), longestPause) }),
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.MetadataMaxAge(max(k.config.Silence, time.Second)), // so that new topics and partitions are noticed
		kgo.DisableClientMetrics(),
	}
	if k.endpoint.Token != nil {
		options = append(options, kgo.SASL(k.mechanism()))
	}
	return options
}

func (k *kafkaSide) mechanism() sasl.Mechanism {
	e := k.endpoint
	scramAuth := func(context.Context) (scram.Auth, error) { return scram.Auth{User: e.User, Pass: e.Token()}, nil }
	switch e.Mechanism {
	case ScramSHA256:
		return scram.Sha256(scramAuth)
	case ScramSHA512:
		return scram.Sha512(scramAuth)
	}
	return plain.Plain(func(context.Context) (plain.Auth, error) { return plain.Auth{User: e.User, Pass: e.Token()}, nil })
}

func (k *kafkaSide) connect(ctx context.Context) error {
	var pause backoff
	for {
		err := k.client.Ping(ctx)
		if err != nil { // perhaps only that connection had ended, as an idle one may
			err = k.client.Ping(ctx)
		}
		if err != nil {
			err = fmt.Errorf("cannot reach %s: %w", k.endpoint.Address, err)
		}
		wait := pause.next()
		switch {
		case ctx.Err() != nil:
			return nil
		case err == nil:
			k.outage.end()
			pause = backoff{}
			wait = k.config.Silence / pingsPerSilence
		case kafkaDenied(err):
			return err
		case !wrongTLS(err):
			k.outage.begin(err)
		case k.outage.stranger(err) != nil:
			return err
		}
		if sleep(ctx, wait) != nil {
			return nil
		}
	}
}

func wrongTLS(err error) bool {
	return errors.As(err, new(*tls.CertificateVerificationError)) || errors.As(err, new(tls.RecordHeaderError))
}

// kafkaDenied reports whether the cluster has refused the credentials.
func kafkaDenied(err error) bool {
	return isAny(err, kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState)
}

// kafkaTemporary reports whether a request may succeed later. An error that is not the
// cluster's own is the link's, which connect judges.
func kafkaTemporary(err error) bool {
	if e, ok := errors.AsType[*kerr.Error](err); ok {
		return e.Retriable
	}
	return !errors.Is(err, errNoTopic)
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// kafkaError returns the error for a code, with the broker's own sentence if it sent one.
func kafkaError(code int16, message *string) error {
	err := kerr.ErrorForCode(code)
	if err != nil && message != nil && *message != "" {
		return fmt.Errorf("%w (%s)", err, *message)
	}
	return err
}
