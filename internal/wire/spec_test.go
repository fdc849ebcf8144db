package wire

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
)

func readSpec(t *testing.T) string {
	spec, err := os.ReadFile("../../docs/protocol.md")
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(spec), "\r\n", "\n")
}

func TestSpecExamples(t *testing.T) {
	const topic = 0x0123456789abcdef
	batch := record.Begin(nil).Append(&record.Record{Value: []byte("hi")}).Append(&record.Record{
		Key: []byte("k"), Value: []byte("bye"), Headers: []record.Header{{Name: []byte("h"), Value: []byte("x")}}, Time: 1000, HasTime: true,
	})
	batch.Seal(1<<63|7, 0, 2)
	frame := func(kind Type, correlation uint32, m Message) []byte { // the page gives the batch only once
		return bytes.TrimSuffix(AppendFrame(nil, kind, correlation, m), batch)
	}
	want := map[string][]byte{
		"batch":           batch,
		"hello":           frame(TypeHello, 1, &Hello{Magic, Version, Version, "", "me", false}),
		"welcome":         frame(TypeReply, 1, &Welcome{Version, 1 << 20, 1<<20 + limits.FrameSlack, limits.Headers, limits.InFlight, true, "", "", 0}),
		"cluster_welcome": frame(TypeReply, 1, &Welcome{Version, 1 << 20, 1<<20 + limits.FrameSlack, limits.Headers, limits.InFlight, true, "c1", "b:7420", 3}),
		"metadata":        frame(TypeMetadata, 2, &Metadata{Names: []string{"orders"}, Create: true}),
		"produce":         frame(TypeProduce, 3, &Produce{Batches: []ProduceBatch{{topic, 2, 0, batch}}}),
		"produced":        frame(TypeReply, 3, &Produced{[]ProduceResult{{Offset: 300, Partitions: 4}}}),
		"fetch":           frame(TypeFetch, 4, &Fetch{1000, 1 << 20, 4096, []FetchFrom{{topic, 2, 300}}, nil}),
		"part":            frame(TypePart, 4, &FetchPart{topic, 2, nil, 0, 302, int32(len(batch)), batch}),
		"join":            frame(TypeJoin, 5, &Join{Group: "g1", Topics: []string{"orders"}}),
		"assignment":      frame(TypePart, 5, &Assignment{"me-1", []Grant{{"orders", topic, 2, 9, 0, false}}}),
		"commit":          frame(TypeCommit, 6, &Commit{[]CommitOffset{{Held{topic, 2, 9}, 302, 0}}}),
		"error":           frame(TypeError, 7, &Failure{errcode.New(errcode.UnknownTopic, "no")}),
	}
	examples := regexp.MustCompile("(?s)```hex (\\w+)\n(.*?)```").FindAllStringSubmatch(readSpec(t), -1)
	if len(examples) != len(want) {
		t.Errorf("the page has %d examples, and this test %d", len(examples), len(want))
	}
	for _, example := range examples {
		got, err := hex.DecodeString(regexp.MustCompile(`#.*|\s`).ReplaceAllString(example[2], ""))
		if err != nil || !bytes.Equal(got, want[example[1]]) {
			t.Errorf("%s (%v):\npage % x\ncode % x", example[1], err, got, want[example[1]])
		}
	}
}

func TestSpecListsEveryRequestAndError(t *testing.T) {
	spec := readSpec(t)
	var rows []string
	for kind := TypeHello; kind < EndOfRequests; kind++ {
		rows = append(rows, fmt.Sprintf("| %d | %v |", kind, kind))
	}
	for code := errcode.Code(1); code.Known(); code++ {
		rows = append(rows, fmt.Sprintf("| %d | `%v` | %d |", code, code, errcode.New(code, "").Class))
	}
	for _, row := range rows {
		if !strings.Contains(spec, row) {
			t.Errorf("the page lacks %s", row)
		}
	}
}
