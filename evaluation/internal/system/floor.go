package system

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"github.com/weirmq/weir/evaluation/internal/floor"
	"github.com/weirmq/weir/evaluation/internal/result"
)

// SlowSync is what the simulated disk adds to each sync.
const SlowSync = 5 * time.Millisecond

// MaxBytes bounds the values of one short measurement.
const MaxBytes = 400 << 20

func floors() []System {
	return []System{
		floorSystem("floor", "appends to one file, and shares each fdatasync", result.SurvivesCut, floor.Config{Sync: floor.Shared}),
		floorSystem("floor-ahead", "the same, over zeros that it lays ahead as it goes", result.SurvivesCut, floor.Config{Sync: floor.Shared, Ahead: 256 << 10}),
		floorSystem("floor-nosync", "appends, and never syncs", result.SurvivesKill, floor.Config{Sync: floor.Never}),
		floorSystem("floor-each", "one fdatasync for each record", result.SurvivesCut, floor.Config{Sync: floor.Each}),
		floorSystem("slow-each", "one fdatasync for each record, simulated 5 ms disk", result.SurvivesCut, floor.Config{Sync: floor.Each, Delay: SlowSync}),
	}
}

func floorSystem(name, setting, ack string, cfg floor.Config) System {
	server := &Server{
		Name:    name,
		install: func(context.Context, *Env) (map[string]string, error) { return nil, nil },
		ping:    func(ctx context.Context, addr string) error { return floorClient{addr: addr}.Delete(ctx, Topic{}) },
		commands: func(_ context.Context, _ *Env, p *Process) ([]*exec.Cmd, error) {
			cfg.Path = filepath.Join(p.Dir, "log")
			return self("floor", p.Addr, cfg.Path, string(cfg.Sync), strconv.FormatInt(cfg.Ahead, 10), cfg.Delay.String())
		},
	}
	return System{
		System: describe(name, setting, ack),
		Server: server,
		Client: func(addr string) Client { return floorClient{addr, cfg.Path} },
	}
}

func serveFloor(args []string) error {
	ahead, err1 := strconv.ParseInt(args[3], 10, 64)
	delay, err2 := time.ParseDuration(args[4])
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	ln, err := net.Listen("tcp", args[0])
	if err != nil {
		return err
	}
	return floor.Serve(ln, floor.Config{Path: args[1], Sync: floor.Sync(args[2]), Ahead: ahead, Delay: delay})
}

// floorClient reads back from the file itself, as the floor serves no reads.
type floorClient struct{ addr, path string }

func (floorClient) Create(context.Context, Topic) error { return nil }

func (c floorClient) Delete(ctx context.Context, t Topic) error {
	p, err := c.Producer(ctx, t)
	if err != nil {
		return err
	}
	return errors.Join(p.Send(ctx, nil), p.Close())
}

func (c floorClient) Producer(ctx context.Context, _ Topic) (Producer, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", c.addr)
	if err != nil {
		return nil, err
	}
	deadline, _ := ctx.Deadline()
	return &floorProducer{Conn: conn}, conn.SetDeadline(deadline)
}

func (c floorClient) Read(_ context.Context, t Topic, handle Handler) (err error) {
	file, err := os.Open(c.path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	in, value := bufio.NewReaderSize(file, 1<<20), make([]byte, t.ValueBytes)
	for {
		if _, err := io.ReadFull(in, value); err != nil || !handle(value) {
			return err
		}
	}
}

func (floorClient) Consume(context.Context, Topic, Handler) error { return errors.ErrUnsupported }

type floorProducer struct {
	net.Conn
	frame []byte
}

func (p *floorProducer) Send(_ context.Context, batch []Record) error {
	p.frame = append(p.frame[:0], 0, 0, 0, 0)
	for _, r := range batch {
		p.frame = append(p.frame, r.Value...)
	}
	binary.BigEndian.PutUint32(p.frame, uint32(len(p.frame)-4))
	if _, err := p.Write(p.frame); err != nil {
		return err
	}
	_, err := io.ReadFull(p, p.frame[:1])
	return err
}
