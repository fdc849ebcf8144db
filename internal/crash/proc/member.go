package proc

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"os"
	"time"

	"github.com/weirmq/weir"
)

// memberVariable carries a MemberConfig, as JSON, to a copy of this program.
const memberVariable = "WEIR_CRASH_MEMBER"

// Strategy says when a member commits.
type Strategy string

// The commit strategies.
const (
	OnTimer    Strategy = "timer"
	EachBatch  Strategy = "batch"
	EachRecord Strategy = "record"
)

// MemberConfig says what a member consumes, and how.
type MemberConfig struct {
	Addr, Topic, Group string
	Commit             Strategy
	Timer              time.Duration // for OnTimer
	Work               time.Duration // what each record costs the handler
	Session            time.Duration // zero for the client's default
}

// Options are the client's options for c.
func (c MemberConfig) Options() []weir.Option {
	var options []weir.Option
	switch c.Commit {
	case OnTimer:
		options = append(options, weir.CommitEvery(c.Timer))
	case EachRecord:
		options = append(options, weir.CommitEachRecord())
	case EachBatch:
	}
	if c.Session > 0 {
		options = append(options, weir.SessionTimeout(c.Session))
	}
	return options
}

// Event is a member's word that it has finished with a record, or was told of a gap.
type Event struct {
	Partition int32
	Sum       uint32
	Offset    int64
	GapEnd    int64 // above zero for a gap, which begins at Offset
	ID        uint64
	UnixNano  int64
}

// Identify returns the number in the first eight bytes of a value, and a checksum of the record.
func Identify(key, value []byte) (id uint64, sum uint32) {
	id = math.MaxUint64
	if len(value) >= 8 {
		id = binary.BigEndian.Uint64(value)
	}
	return id, crc32.Update(crc32.ChecksumIEEE(key)+uint32(len(key)), crc32.IEEETable, value)
}

// Member is a running consumer process. It writes each event to a pipe before
// its handler returns, so the events survive its death.
type Member struct {
	*process
	stdin io.Closer
}

// StartMember starts a copy of this program, whose main must call RunMember
// if IsMember. onEvent is called for each event in turn.
func StartMember(config MemberConfig, log io.Writer, onEvent func(Event)) (*Member, error) {
	self, selfErr := os.Executable()
	encoded, jsonErr := json.Marshal(config)
	if err := errors.Join(selfErr, jsonErr); err != nil {
		return nil, err
	}
	cmd := command(self)
	cmd.Env, cmd.Stderr = append(cmd.Env, memberVariable+"="+string(encoded)), log
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	p, err := start(cmd, stdout, func() {
		var event Event
		for r := bufio.NewReader(stdout); binary.Read(r, binary.BigEndian, &event) == nil; {
			onEvent(event)
		}
	})
	if err != nil {
		return nil, err
	}
	return &Member{p, stdin}, nil
}

// Leave asks the member to finish and leave its group, and fails unless it does so cleanly.
func (m *Member) Leave() error {
	if err := errors.Join(m.stdin.Close(), m.await()); err != nil {
		return fmt.Errorf("stop a consumer: %w", err)
	}
	return nil
}

// IsMember reports whether StartMember started this process.
func IsMember() bool { return os.Getenv(memberVariable) != "" }

// Handler is a member's work on one record.
type Handler = func(context.Context, weir.Message) error

// RunMember consumes until standard input closes, with the handler that wrap
// makes of the one that reports events.
func RunMember(wrap func(Handler) Handler) error {
	var config MemberConfig
	if err := json.Unmarshal([]byte(os.Getenv(memberVariable)), &config); err != nil {
		return fmt.Errorf("%s: %w", memberVariable, err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // an error ends the input too
		cancel()
	}()
	client, err := weir.Dial(ctx, config.Addr)
	if ctx.Err() != nil {
		return nil // asked to leave before it had joined
	} else if err != nil {
		return err
	}
	report := func(e Event) error {
		e.UnixNano = time.Now().UnixNano()
		return binary.Write(os.Stdout, binary.BigEndian, e)
	}
	handle := func(_ context.Context, m weir.Message) error {
		time.Sleep(config.Work)
		id, sum := Identify(m.Key, m.Value)
		return report(Event{Partition: int32(m.Partition), Offset: m.Offset, ID: id, Sum: sum})
	}
	onGap := weir.OnGap(func(g weir.Gap) error {
		return report(Event{Partition: int32(g.Partition), Offset: g.From, GapEnd: g.To})
	})
	err = client.Consume(ctx, config.Group, []string{config.Topic}, wrap(handle), append(config.Options(), onGap)...)
	return errors.Join(err, client.Close())
}
