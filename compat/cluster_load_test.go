package compat

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// A stream is one client's producer and consumer, on a topic and a group that have the client's name.
type stream struct {
	driver
	producer, consumer *running
	rounds             []string // the prefix of each batch that the producer has been given
	sentAt             time.Time
}

// load is streams that run side by side.
type load struct {
	t       *testing.T
	streams []*stream
}

// The load's bounds, for each stream.
const (
	roundRecords = 20 // few, because kafka-go commits each record by itself
	roundEvery   = 100 * time.Millisecond
	roundsAhead  = 3 // of the consumer
	roundsInLoad = 2000
)

// add starts a client's producer and consumer.
func (l *load) add(d driver, address string) {
	j := job{address: address, topic: d.name, group: d.name}
	l.streams = append(l.streams, &stream{driver: d, producer: start(l.t, d.produce, j), consumer: start(l.t, d.consume, j)})
}

func (s *stream) sendRound(phase string) {
	prefix := fmt.Sprintf("load-%s-%d", phase, len(s.rounds))
	s.producer.send(prefix, roundRecords)
	s.rounds, s.sentAt = append(s.rounds, prefix), time.Now()
}

// roundsReceived counts the consumer's records of a phase, or with "" of all, in rounds.
func (s *stream) roundsReceived(phase string) int {
	return strings.Count(s.consumer.out.String(), " load-"+phase) / roundRecords
}

// run gives every producer a round at once, and then more rounds until done holds for every stream.
func (l *load) run(phase string, done func(*stream) bool) {
	l.t.Helper()
	began := time.Now()
	for _, s := range l.streams {
		s.sendRound(phase)
	}
	eventually(l.t, "the phase "+phase+" is over", func() bool {
		over := true
		for _, s := range l.streams {
			s.requireRunning()
			if time.Since(s.sentAt) >= roundEvery && len(s.rounds) < min(roundsInLoad, s.roundsReceived("")+roundsAhead) {
				s.sendRound(phase)
			}
			over = over && done(s)
		}
		return over
	})
	l.t.Logf("the phase %s took %v", phase, time.Since(began).Round(time.Millisecond))
}

func (s *stream) requireRunning() {
	for role, r := range map[string]*running{"producer": s.producer, "consumer": s.consumer} {
		select {
		case <-r.done:
			r.t.Fatalf("the %s of %s gave up: %v", role, s.name, r.err)
		default:
		}
	}
}

// flowing returns a condition for run: the consumer has received some rounds of the phase.
func flowing(phase string) func(*stream) bool {
	return func(s *stream) bool { return s.roundsReceived(phase) >= 2 }
}

// finish ends the clients. Every record has then been acknowledged, received and committed.
func (l *load) finish(b *broker) {
	l.t.Helper()
	for _, s := range l.streams {
		s.producer.finish()
	}
	for _, s := range l.streams {
		eventually(l.t, s.name+" has received every record", func() bool {
			values, _ := received("load-", s.consumer)
			return len(values) == len(s.rounds)*roundRecords
		})
	}
	for _, s := range l.streams {
		b.awaitCommits(s.name)
		s.consumer.cancel()
	}
	for _, s := range l.streams {
		s.consumer.wait()
	}
}

// checkStored requires every acknowledged record in its topic, and only once if its producer is idempotent.
func (l *load) checkStored(b *broker) {
	l.t.Helper()
	for _, s := range l.streams {
		stored := map[string]int{}
		for _, m := range b.all(s.name) {
			stored[string(m.Value)]++
		}
		for _, prefix := range s.rounds {
			for i := range roundRecords {
				value := fmt.Sprintf("%s-%d", prefix, i)
				if times := stored[value]; times == 0 || times > 1 && s.isIdempotent() {
					l.t.Fatalf("%s: %s was acknowledged, and is stored %d times", s.name, value, times)
				}
			}
		}
	}
}

// isIdempotent reports whether the client's producer is so by default.
func (d driver) isIdempotent() bool {
	return d.name == "java" || d.name == "franz-go" || d.name == "kafka-python" || d.name == releasedName
}

// installedDrivers leaves out each client that is missing, with a subtest that skips and says why.
func installedDrivers(t *testing.T) (found []driver) {
	for _, d := range drivers() {
		t.Run(d.name+" is installed", func(t *testing.T) {
			d.need(t)
			found = append(found, d)
		})
	}
	return found
}
