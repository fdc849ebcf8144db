package crash

import (
	"context"
	"errors"
	"strings"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/crash/forwardcheck"
	"github.com/weirmq/weir/internal/crash/link"
	"github.com/weirmq/weir/internal/crash/proc"
)

// A station is one end of a run of forwarding:
//
//	forwarder -> link -> relay -> broker
//
// The link can be slow and can break. The relay keeps one address through the broker's restarts.
type station struct {
	*site
	prefix string // of its topics' names
	relay  *relay
	link   *link.Link
}

// newStation starts no broker. With a filesystem, the data is on a disk whose power can be cut.
func newStation(weirPath, prefix, filesystem string, shape link.Shape) (*station, error) {
	at, err := newSite(weirPath)
	if err != nil {
		return nil, err
	}
	at.flags = []string{"--journal-bytes", "256KiB"}
	s := &station{site: at, prefix: prefix}
	s.relay, err = newRelay()
	if err == nil {
		s.link, err = link.New(s.relay.addr(), shape)
	}
	if err == nil && filesystem != "" {
		err = s.mountDisk(filesystem)
	}
	if err != nil {
		return nil, errors.Join(err, s.close(false))
	}
	return s, nil
}

// open starts the first broker, and makes the topics.
func (s *station) open(ctx context.Context, topics topicPlan) error {
	if err := s.start(ctx); err != nil {
		return err
	}
	return each(forwardTopics, func(name string) error {
		_, err := s.admin.CreateTopic(ctx, s.prefix+name, topics.settings()...)
		return err
	})
}

func (s *station) start(ctx context.Context) error {
	if err := s.startBroker(ctx); err != nil {
		return err
	}
	s.relay.point(s.addr)
	return nil
}

// crash kills the broker, cuts its power if it has such a disk, and starts it again.
func (s *station) crash(ctx context.Context) error {
	s.detach()
	if err := s.strike(s.disk != nil); err != nil {
		return err
	}
	return s.start(ctx)
}

// detach must precede the broker's end, after which its port may be anyone's.
func (s *station) detach() {
	s.relay.point("")
	s.closeAdmin()
}

// readAll passes on every record of the run's topics, each partition in order.
func (s *station) readAll(ctx context.Context, note func(forwardcheck.Record)) error {
	return each(forwardTopics, func(name string) error {
		for m, err := range s.admin.Read(ctx, s.prefix+name, weir.UntilEnd()) {
			if err != nil {
				return err
			}
			r := forwardcheck.Record{Topic: strings.TrimPrefix(m.Topic, s.prefix), Partition: m.Partition, Key: m.Key, Value: m.Value, Time: m.Time}
			for _, h := range m.Headers {
				r.Headers = append(r.Headers, forwardcheck.Header(h))
			}
			note(r)
		}
		return nil
	})
}

// stopAndVerify shows that the crashes left a broker that stops cleanly, and files that are whole.
func (s *station) stopAndVerify() error {
	s.detach()
	if err := s.broker.Stop(); err != nil {
		return err
	}
	return proc.Verify(s.weir, s.data)
}

// close frees all that the station has. With keep, its log and data stay in its directory.
func (s *station) close(keep bool) error {
	var errs []error
	if s.link != nil {
		errs = append(errs, s.link.Close())
	}
	if s.relay != nil {
		s.relay.sever()
		errs = append(errs, s.relay.close())
	}
	s.killAll()
	if keep {
		errs = append(errs, s.keep())
	} else {
		errs = append(errs, s.remove())
	}
	if s.disk != nil {
		errs = append(errs, s.disk.Close())
	}
	return errors.Join(errs...)
}
