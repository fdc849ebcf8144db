package cli

import (
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
)

const (
	progressDelay   = 500 * time.Millisecond // work that ends sooner shows no bar
	progressRefresh = 100 * time.Millisecond
	eraseLine       = "\r\x1b[K"
)

// progressShown tells notef that a bar is on the line it is about to write to.
var progressShown atomic.Bool

// progressUnit is what a progress bar counts.
type progressUnit string

const (
	inBytes   progressUnit = "bytes"
	inRecords progressUnit = "records"
	inRuns    progressUnit = "runs"
)

// progress counts work done. A goroutine of its own draws the count, so that
// add is cheap enough to call for every record.
type progress struct {
	done atomic.Int64
	// stop erases the bar. It may be called more than once.
	stop func()
}

// hiddenProgress counts and shows nothing.
func hiddenProgress() *progress { return &progress{stop: func() {}} }

// startProgress shows a bar on stderr, if that is a terminal. A total of zero
// or less means that it is not known.
func startProgress(cmd *cobra.Command, label string, unit progressUnit, total int64) *progress {
	p := hiddenProgress()
	if !isTerminal(cmd.ErrOrStderr()) {
		return p
	}
	quit := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() { p.draw(cmd.ErrOrStderr(), escape(label), unit, total, quit) })
	p.stop = sync.OnceFunc(func() {
		close(quit)
		drawing.Wait()
	})
	return p
}

func (p *progress) add(n int64) { p.done.Add(n) }

// Write counts bytes, for io.TeeReader and io.MultiWriter.
func (p *progress) Write(b []byte) (int, error) {
	p.add(int64(len(b)))
	return len(b), nil
}

// draw ignores errors: a bar that cannot be drawn is no reason to stop the work.
func (p *progress) draw(w io.Writer, label string, unit progressUnit, total int64, quit <-chan struct{}) {
	select {
	case <-quit:
		return
	case <-time.After(progressDelay):
	}
	if total <= 0 {
		total = -1
	}
	bar := progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(w),
		progressbar.OptionSetDescription(label),
		progressbar.OptionSetWidth(20),
		progressbar.OptionShowCount(),
		progressbar.OptionShowTotalBytes(total > 0),
		progressbar.OptionShowBytes(unit == inBytes),
		progressbar.OptionUseIECUnits(true),
		progressbar.OptionSetSpinnerChangeInterval(0),
	)
	progressShown.Store(true)
	defer progressShown.Store(false)
	tick := time.NewTicker(progressRefresh)
	defer tick.Stop()
	for {
		done := p.done.Load()
		if total > 0 {
			done = min(done, total)
		}
		_ = bar.Set64(done)
		select {
		case <-quit:
			_ = bar.Clear()
			return
		case <-tick.C:
		}
	}
}
