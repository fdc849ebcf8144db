package forward

import (
	"context"
	"errors"
	"sync"

	"github.com/weirmq/weir/internal/client"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/wire"
)

// A weirSide is a Weir broker or cluster. It keeps one link for everything but a membership.
type weirSide struct {
	config *Config
	dialer *client.LinkDialer
	outage *outage

	mu        sync.Mutex
	link      *client.Link  // the latest, which may be lost; nil before the first
	connected chan struct{} // closed and replaced when link is

	encoded []byte // the memory of the last request's batches, which belongs to send
}

func newWeirSide(config *Config, e Endpoint, away *outage) *weirSide {
	return &weirSide{
		config:    config,
		dialer:    client.NewLinkDialer(e.Hosts, client.Config{Token: e.Token, TLS: e.TLS, Name: config.Name}, config.Silence),
		outage:    away,
		connected: make(chan struct{}),
	}
}

func (w *weirSide) connect(ctx context.Context) error {
	var pause backoff
	for {
		link, err := w.dial(ctx)
		if err == nil {
			pause = backoff{}
			err = w.use(ctx, link)
		}
		switch {
		case ctx.Err() != nil:
			return nil
		case weirTemporary(err):
			w.outage.begin(err)
		case errcode.Is(err, errcode.Unauthenticated) || w.outage.stranger(err) != nil:
			return err
		}
		if pause.wait(ctx) != nil {
			return nil
		}
	}
}

// close has nothing to do, since connect closes its links.
func (w *weirSide) close() {}

func (w *weirSide) dial(ctx context.Context) (*client.Link, error) {
	return w.dialer.Dial(ctx)
}

// use offers a link to the other methods, until it is lost or ctx ends.
func (w *weirSide) use(ctx context.Context, link *client.Link) error {
	defer link.Close()
	w.outage.end()
	w.mu.Lock()
	w.link = link
	close(w.connected)
	w.connected = make(chan struct{})
	w.mu.Unlock()

	select {
	case <-link.Lost():
		return link.Err()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *weirSide) latest() (*client.Link, <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.link, w.connected
}

// awaitLink waits for a link that is not known to be lost.
func (w *weirSide) awaitLink(ctx context.Context) (*client.Link, error) {
	for {
		link, connected := w.latest()
		if link != nil && link.Err() == nil {
			return link, nil
		}
		select {
		case <-connected:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// call makes a request, on as many links as that takes. It must be safe to repeat.
func (w *weirSide) call(ctx context.Context, t wire.Type, request, reply wire.Message) error {
	told := false
	return persist(ctx, weirTemporary, func() error {
		link, err := w.awaitLink(ctx)
		if err != nil {
			return err
		}
		err = link.Call(ctx, t, request, reply)
		if !told && weirTemporary(err) && !errcode.Is(err, errcode.Unavailable) { // connect tells of the link
			w.outage.note.printf("waiting for the %s to take a %s request: %v", w.outage.role, t, err)
			told = true
		}
		return err
	})
}

// weirTemporary reports whether a request may succeed later, with no change to the command.
func weirTemporary(err error) bool {
	e, ok := errors.AsType[*errcode.Error](err)
	if !ok {
		return false
	}
	switch e.Code {
	case errcode.Unavailable, errcode.DiskFull, errcode.WriteFailed, errcode.SyncFailed:
		return true
	default:
		return e.Class == errcode.Retry
	}
}
