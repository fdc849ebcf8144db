package kafka

import (
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func TestAProducerIDThatCannotBeStoredIsAskedForAgain(t *testing.T) {
	disk := simfs.New()
	r := newRig(t, broker.Config{Dir: "/data", FS: disk}, nil)
	c := r.dial()
	disk.Intercept(func(op simfs.Op) error {
		if op.Kind == simfs.Write {
			return syscall.ENOSPC
		}
		return nil
	})
	refused := ask[*kmsg.InitProducerIDResponse](c, &kmsg.InitProducerIDRequest{})
	disk.Intercept(nil)
	equal(t, "code while writes fail", refused.ErrorCode, coordinatorLoadInProgress)
	equal(t, "id while writes fail", refused.ProducerID, -1)
	equal(t, "log lines with the client's code", r.countInLog("request=init_producer_id code=14"), 1)

	eventually(t, "an id is issued", func() bool {
		return ask[*kmsg.InitProducerIDResponse](c, &kmsg.InitProducerIDRequest{}).ErrorCode == 0
	})
}
