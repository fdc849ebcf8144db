package released

import (
	"encoding/hex"
	"os"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/wire"
)

// The exchange has each request, and each trailing field, that came with format 2.
func TestVersion2ClientIsAnsweredAsBefore(t *testing.T) {
	const lastStep = "status: the reply differs each time, so status.txt has one whole"
	replay(t, open(t, copyOf(t, "testdata/v2/data")), "testdata/v2/exchange.txt", lastStep)
}

// A replay cannot check the frames that hold a lease's number or the broker's state,
// since those differ from run to run. The tests below decode a recorded frame of each kind.

// purgedID is the identity of the fixture's topic "purged".
const purgedID = 0xacbd601f2a81c9a9

func decodeFrame(t *testing.T, file string, into wire.Message) {
	text, err := os.ReadFile(file)
	check(t, err)
	frame, err := hex.DecodeString(strings.TrimSpace(string(text)))
	check(t, err)
	check(t, wire.Decode(frame[wire.HeaderSize:], into))
}

func TestVersion2StatusDecodesAsBefore(t *testing.T) {
	var status wire.Status
	decodeFrame(t, "testdata/v2/status.txt", &status)
	equal(t, "the status", status, wire.Status{
		Version: "v2", Format: 2, UptimeMs: 60_000, FreeBytes: 1 << 30, Problems: []string{"a problem"}, Open: 1,
		Connections: []wire.Connection{{Name: "v2", Addr: "192.0.2.1:50000", Token: "operator", Protocol: "weir"}},
	})
}

func TestVersion2DeliveryDecodesAsBefore(t *testing.T) {
	var news wire.News
	decodeFrame(t, "testdata/v2/delivery.txt", &news)
	batch := record.Begin(nil)
	records := numbered(8, 10)
	batch = batch.Append(new(records[8])).Append(new(records[9]))
	batch.Seal(0, 0, 2)
	equal(t, "the delivery", news, wire.News{
		TopicName: "purged", Topic: purgedID, Asked: 2, Records: batch,
		Leases: []wire.Leased{
			{Offset: 8, Number: 300, Attempt: 1, Appended: written},
			{Offset: 9, Number: 301, Attempt: 1, Appended: written},
		},
	})
}

func TestVersion2AnswerDecodesAsBefore(t *testing.T) {
	var answer wire.Answer
	decodeFrame(t, "testdata/v2/answer.txt", &answer)
	equal(t, "the answer", answer, wire.Answer{
		Confirm: true, Retire: true,
		Outcomes: []wire.Outcome{
			{Lease: wire.Lease{Topic: purgedID, Offset: 8, Number: 300}, Kind: wire.Done},
			{Lease: wire.Lease{Topic: purgedID, Offset: 9, Number: 301}, Kind: wire.RetryAfter, DelayMs: 900_000, Error: "busy"},
		},
	})
}
