package datadir

import (
	"reflect"
	"testing"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/envelope"
)

// FuzzDecodeDates also seals its input, so that the checksum does not hide the parser.
func FuzzDecodeDates(f *testing.F) {
	seed := Dates{Behind: true, Logs: map[commitlog.LogID][]commitlog.Dated{
		{Topic: 1 << 63, Partition: 2}: {{From: 0, To: 5, Date: commitlog.EarliestDate}, {From: 5, To: commitlog.NoLimit}},
	}}
	payload, err := envelope.Open(datesMagic, seed.File())
	if err != nil {
		f.Fatal(err)
	}
	f.Add(payload)
	f.Add(seed.File())
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, file := range [][]byte{data, envelope.Seal(datesMagic, data)} {
			dates, err := DecodeDates(file)
			if err != nil {
				continue
			}
			if again, err := DecodeDates(dates.File()); err != nil || !reflect.DeepEqual(again, dates) {
				t.Fatalf("%+v came back as %+v, %v", dates, again, err)
			}
		}
	})
}
