package crash

import (
	"fmt"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// progress is a bar on a terminal, and elsewhere one line for each stage.
// An error in drawing it is no reason to stop a test.
type progress struct{ bar *progressbar.ProgressBar }

func (h *harness) startProgress(label string, total int) *progress {
	if f, ok := h.stderr.(*os.File); !ok || !term.IsTerminal(int(f.Fd())) {
		_, _ = fmt.Fprintf(h.stderr, "%s...\n", label)
		return &progress{}
	}
	return &progress{progressbar.NewOptions(total,
		progressbar.OptionSetWriter(h.stderr), progressbar.OptionSetDescription(label), progressbar.OptionShowCount(),
		progressbar.OptionSetWidth(20), progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionSetRenderBlankState(true), progressbar.OptionClearOnFinish(),
	)}
}

func (p *progress) add(n int) {
	if p.bar != nil {
		_ = p.bar.Add(n)
	}
}

func (p *progress) set(done, total int) {
	if p.bar != nil {
		_ = p.bar.Set64(int64(min(done, total)) * p.bar.GetMax64() / int64(max(total, 1)))
	}
}

func (p *progress) stop() {
	if p.bar != nil {
		_ = p.bar.Finish()
	}
}
