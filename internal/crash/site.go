package crash

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/crash/powercut"
	"github.com/weirmq/weir/internal/crash/proc"
)

// A site is a scratch directory with a broker and consumers, which all write to one log.
type site struct {
	weir      string   // the binary
	flags     []string // for `weir serve`
	dir, data string
	log       *os.File
	disk      *powercut.Disk // holds data if the fault is a power cut, and is otherwise nil
	cuts      int            // of its power

	broker  *proc.Broker
	addr    string
	startup time.Duration // of the last broker that became ready
	admin   *weir.Client

	mu      sync.Mutex // guards started
	started []*proc.Member
}

func newSite(weirPath string) (*site, error) {
	dir, log, err := newScratch()
	if err != nil {
		return nil, err
	}
	return &site{weir: weirPath, dir: dir, data: filepath.Join(dir, "data"), log: log}, nil
}

// newScratch makes a temporary directory with a log in it.
func newScratch() (dir string, log *os.File, err error) {
	dir, err = os.MkdirTemp("", "weir-crash-")
	if err != nil {
		return "", nil, err
	}
	log, err = os.OpenFile(filepath.Join(dir, "log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return "", nil, errors.Join(err, os.Remove(dir))
	}
	return dir, log, nil
}

// mountDisk moves the data directory to a disk whose power can be cut. The caller closes that disk.
func (s *site) mountDisk(filesystem string) (err error) {
	if s.disk, err = powercut.FileSystems[cmp.Or(filesystem, defaultFilesystem)].New(512 << 20); err != nil {
		return err
	}
	s.data = filepath.Join(s.disk.Dir(), "data")
	return nil
}

// strike kills the broker, and with cut also cuts the power.
func (s *site) strike(cut bool) error {
	if err := s.broker.Kill(); err != nil {
		return fmt.Errorf("kill the broker: %w", err)
	}
	_, _ = fmt.Fprintf(s.log, "harness: killed the broker; power cut: %v\n", cut)
	if cut {
		if err := s.disk.Cut(); err != nil {
			return fmt.Errorf("%w: %w", errDisk, err)
		}
		s.cuts++
	}
	return nil
}

func (s *site) spawnBroker() error {
	broker, err := proc.StartBroker(s.weir, s.data, s.log, s.flags...)
	if err == nil {
		s.broker = broker
	}
	return err
}

// startBroker returns once the broker is ready and admin is connected to it.
func (s *site) startBroker(ctx context.Context) (err error) {
	if err := s.spawnBroker(); err != nil {
		return err
	}
	if s.addr, s.startup, err = s.broker.Await(ctx); err != nil {
		return err
	}
	s.admin, err = s.dial(ctx, s.addr)
	return err
}

// watchBroker calls fail if the broker ends before unwatch is called.
func (s *site) watchBroker(fail func(error)) (unwatch func()) {
	quit := make(chan struct{})
	var watching sync.WaitGroup
	watching.Go(func() {
		select {
		case <-s.broker.Exited():
			fail(errors.New("the broker ended by itself; its log says why"))
		case <-quit:
		}
	})
	return func() {
		close(quit)
		watching.Wait()
	}
}

func (s *site) dial(ctx context.Context, addr string, options ...weir.DialOption) (*weir.Client, error) {
	logger := slog.New(slog.NewTextHandler(s.log, nil))
	return weir.Dial(ctx, addr, append(options, weir.Logger(logger), weir.RetryFor(proc.Patience))...)
}

// closeAdmin must precede the broker's end, after which its port may be anyone's.
func (s *site) closeAdmin() {
	if s.admin != nil {
		_ = s.admin.Close() // it has no records in flight
		s.admin = nil
	}
}

func (s *site) startMember(config proc.MemberConfig, onEvent func(proc.Event)) (*proc.Member, error) {
	m, err := proc.StartMember(config, s.log, onEvent)
	if err != nil {
		return nil, fmt.Errorf("start a consumer: %w", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.started = append(s.started, m)
	return m, nil
}

// killAll ends whatever still runs. Kill fails only for what has ended already.
func (s *site) killAll() {
	s.closeAdmin()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.started {
		_ = m.Kill()
	}
	if s.broker != nil {
		_ = s.broker.Kill()
	}
}

// keep leaves the log and the data in the scratch directory.
func (s *site) keep() (err error) {
	if s.disk != nil {
		err = os.CopyFS(filepath.Join(s.dir, "data"), os.DirFS(s.data))
	}
	if errors.Is(err, os.ErrNotExist) { // the directory itself did not survive
		err = nil
	}
	return errors.Join(err, s.log.Close())
}

func (s *site) remove() error { return errors.Join(s.log.Close(), os.RemoveAll(s.dir)) }

// poll waits until done reports true or fails.
func poll(ctx context.Context, what string, done func() (bool, error)) error {
	deadline := time.Now().Add(proc.Patience)
	for pause := 2 * time.Millisecond; ; pause = min(pause+pause/2, 10*time.Millisecond) {
		if ok, err := done(); err != nil {
			return fmt.Errorf("waiting for %s: %w", what, err)
		} else if ok {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("waited %v for %s", proc.Patience, what)
		}
		if err := sleep(ctx, pause); err != nil {
			return fmt.Errorf("waiting for %s: %w", what, err)
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
