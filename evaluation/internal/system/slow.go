package system

import (
	"context"
	"errors"
	"log/slog"
	"os/signal"
	"syscall"
	"time"

	"github.com/weirmq/weir/evaluation/internal/floor"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/kafka"
	"github.com/weirmq/weir/internal/listener"
	"github.com/weirmq/weir/internal/server"
	"github.com/weirmq/weir/internal/vfs"
)

// serveWeir runs Weir's own broker and server with the two things that the weir
// program does not offer: a delay added to each sync, and a CPU profile.
func serveWeir(args []string) error {
	addr, dir, profile, kafkaAddr := args[0], args[1], args[3], args[4]
	delay, err := time.ParseDuration(args[2])
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	serve := func() error {
		core, err := broker.Open(broker.Config{Dir: dir, FS: slowFS{vfs.OS, delay}, Logger: slog.Default()})
		if err != nil {
			return err
		}
		listeners := listener.NewSet(listener.Config{Broker: core, Logger: slog.Default()})
		_, err = server.Listen(listeners, addr, nil)
		if err == nil && kafkaAddr != "" {
			_, err = kafka.Listen(listeners, kafkaAddr, "")
		}
		if err == nil {
			<-ctx.Done()
		}
		listeners.Close()
		return errors.Join(err, core.Close())
	}
	if profile == "" {
		return serve()
	}
	return Profile(profile, serve)
}

// slowFS is a real disk on which every sync takes longer. Syncs of different files overlap.
type slowFS struct {
	vfs.FS
	delay time.Duration
}

func (s slowFS) Create(path string) (vfs.File, error) { return s.wrap(s.FS.Create(path)) }
func (s slowFS) Edit(path string) (vfs.File, error)   { return s.wrap(s.FS.Edit(path)) }

func (s slowFS) SyncDir(dir string) error { return vfs.SyncDir(s, dir) }

func (s slowFS) OpenDir(dir string) (vfs.Dir, error) {
	d, err := s.FS.OpenDir(dir)
	if err != nil {
		return nil, err
	}
	return slowDir{d, s.delay}, nil
}

type slowDir struct {
	vfs.Dir
	delay time.Duration
}

func (d slowDir) Sync() error {
	defer floor.Stall(d.delay)
	return d.Dir.Sync()
}

func (s slowFS) wrap(file vfs.File, err error) (vfs.File, error) {
	if err != nil {
		return nil, err
	}
	return slowFile{file, s.delay}, nil
}

type slowFile struct {
	vfs.File
	delay time.Duration
}

func (f slowFile) Sync() error {
	defer floor.Stall(f.delay)
	return f.File.Sync()
}
