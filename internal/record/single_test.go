package record

import (
	"reflect"
	"testing"
)

func FuzzDecode(f *testing.F) {
	f.Add(Encode(nil, &Record{Value: []byte("bare")}))
	f.Add(Encode(nil, &Record{Key: []byte{}, Headers: []Header{{Name: []byte("null")}}, Time: -1, HasTime: true}))
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second Record
		if Decode(data, &first) != nil {
			return
		}
		encoded := Encode(nil, &first)
		if err := Decode(encoded, &second); err != nil || !reflect.DeepEqual(first, second) || len(encoded) > len(data) {
			t.Fatalf("%+v came back as %+v in %d bytes (%v)", first, second, len(encoded), err)
		}
		if Decode(append(encoded, 0), &second) == nil || Decode(encoded[:len(encoded)-1], &second) == nil {
			t.Fatalf("%x is accepted with a byte more or less", encoded)
		}
	})
}
