package workload

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// pace has the first producer send its records 1 to count at a fixed rate: record
// n is due n spacings after began. Record 0 went before the clock started. Whatever
// fell due during one send goes as the next batch. acknowledged follows each send.
func (f *fleet) pace(ctx context.Context, began time.Time, spacing time.Duration, count int, acknowledged func()) (err error) {
	alarm, err := newAlarm()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, alarm.file.Close()) }()
	for next := 1; next <= count; next = f.acked[0] {
		due := min(count, int(time.Since(began)/spacing))
		if due < next {
			if err := alarm.sleep(time.Duration(next)*spacing - time.Since(began)); err != nil {
				return err
			}
			continue
		}
		if err := f.send(ctx, 0, min(due-next+1, 1000)); err != nil { // NATS takes no larger atomic batch
			return err
		}
		acknowledged()
	}
	return nil
}

// alarm is a timerfd. Go's own timers wake an idle program up to a millisecond late,
// which is more than some of the latencies to be measured.
type alarm struct {
	fd   int
	file *os.File
}

func newAlarm() (alarm, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return alarm{}, err
	}
	return alarm{fd, os.NewFile(uintptr(fd), "timerfd")}, nil
}

func (a alarm) sleep(d time.Duration) error {
	if d <= 0 {
		return nil
	}
	if err := unix.TimerfdSettime(a.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil); err != nil {
		return err
	}
	_, err := a.file.Read(make([]byte, 8))
	return err
}
