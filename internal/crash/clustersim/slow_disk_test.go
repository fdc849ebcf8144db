package clustersim

import (
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/crash/clustercheck"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func TestALeaderWhoseSlowDiskMakesProgressKeepsTheLead(t *testing.T) {
	onThree(t, func(w *world, a, _, _ *machine, _ clustercheck.Partition) {
		with := smallTopic(1, 0)
		with.SegmentBytes = 64 << 20
		part := w.create(scratch, with)
		for _, m := range w.machines {
			m.makeRoom()
		}
		p := a.proc
		a.disk.Intercept(func(op simfs.Op) error {
			if op.Kind == simfs.Sync && p.working == writer && strings.HasPrefix(op.Path, journalDir) {
				p.wait(200 * ms)
			}
			return nil
		})
		a.stalled[writer] = true
		var last *batch
		for range 10 {
			producer := w.newProducer(part)
			last = producer.add(1, 300<<10)
			producer.sendTo(a.session())
			w.runFor(5 * ms)
		}
		a.stalled[writer] = false
		w.runFor(soon)
		a.disk.Intercept(p.beforeDiskOp)
		w.require(last.acknowledged && a.said["giving way, as this node cannot serve"] == 0, "a gave way %d times", a.said["giving way, as this node cannot serve"])
	})
}
