package wire

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/weirmq/weir/internal/errcode"
)

func everyMessage() []Message {
	return []Message{
		&Empty{}, &Name{}, &Failure{}, &Hello{}, &Welcome{}, &Health{}, &Chunk{}, &Metadata{}, &Topics{}, &Topic{},
		&ChangeTopic{}, &Offsets{}, &Ranges{}, &Produce{}, &Produced{}, &Fetch{}, &FetchPart{}, &Fetched{}, &Join{},
		&Assignment{}, &Commit{}, &Committed{}, &Release{}, &Groups{}, &Group{}, &Seek{}, &Sought{},
		&Work{}, &News{}, &Answer{}, &Answered{}, &Remainder{}, &Remaining{}, &AlterGroup{}, &Pending{}, &PendingRecord{},
		&Selection{}, &Selected{},
		&Schedule{}, &Scheduled{}, &ListScheduled{}, &ScheduledPage{}, &CancelScheduled{}, &Cancelled{},
		&Status{}, &Purge{}, &Purged{},
		&Cluster{}, &Findings{}, &AskKey{}, &Key{},
	}
}

func blank(m Message) Message {
	fresh, _ := reflect.TypeAssert[Message](reflect.New(reflect.TypeOf(m).Elem()))
	return fresh
}

// fill gives every field a value that is not zero, so one that the codec forgets is noticed.
func fill(r *rand.Rand, v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(r, v.Elem())
	case reflect.Struct:
		for i := range v.NumField() {
			fill(r, v.Field(i))
		}
	case reflect.Slice:
		n := 1 + r.IntN(3)
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		for i := range n {
			fill(r, v.Index(i))
		}
	case reflect.String:
		v.SetString(string(rune(1 + r.IntN(0xd000))))
	case reflect.Bool:
		v.SetBool(true)
	default:
		n := r.Uint64()>>(65-v.Type().Bits())>>r.IntN(v.Type().Bits()) | 1
		if v.CanInt() {
			v.SetInt(int64(n))
		} else {
			v.SetUint(n)
		}
	}
}

func filled(r *rand.Rand, m Message) Message {
	m = blank(m)
	fill(r, reflect.ValueOf(m).Elem())
	if part, ok := m.(*FetchPart); ok {
		part.Size = int32(len(part.Batches))
	}
	return m
}

func TestRoundTrip(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, kind := range everyMessage() {
		for range 50 {
			want := filled(r, kind)
			frame := AppendFrame([]byte("before"), TypeReply, 77, want)[len("before"):]
			body := frame[HeaderSize:]
			if h := ParseHeader(frame); h != (Header{uint32(len(body)), TypeReply, 77}) {
				t.Fatalf("%T: header is %+v", kind, h)
			}
			got := filled(r, kind) // whatever a reused message held must go
			if err := Decode(append(body, "a newer field"...), got); err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("%T: got %+v, %v; want %+v", kind, got, err, want)
			}
			for n := range len(body) {
				err := Decode(body[:n], blank(kind))
				if whole := slices.Contains(earlierLengths(want), n); whole != (err == nil) || !whole && !errcode.Is(err, errcode.Malformed) {
					t.Fatalf("%T cut to %d of %d bytes: %v", kind, n, len(body), err)
				}
			}
		}
	}
}

// earlierLengths lists where a message that has grown ended in earlier releases.
func earlierLengths(m Message) []int {
	switch m := m.(type) {
	case *Hello, *Produce:
		return []int{len(Append(nil, m)) - 1}
	case *Welcome:
		alone := *m
		alone.Cluster = ""
		return []int{len(Append(nil, &alone)) - 1, len(Append(nil, &alone))}
	case *Groups:
		return []int{len(Append(nil, &Groups{Groups: m.Groups})) - 1}
	case *Group:
		return []int{len(Append(nil, &Group{Members: m.Members, Partitions: m.Partitions})) - 2}
	case *Seek:
		return []int{len(Append(nil, &Seek{Group: m.Group, Topic: m.Topic, Partitions: m.Partitions, To: m.To, DryRun: m.DryRun})) - 1}
	}
	return nil
}

func TestNegativeNumbers(t *testing.T) {
	var got Sought
	if err := Decode(Append(nil, &Sought{[]Move{{From: -1}}}), &got); err != nil || got.Moves[0].From != -1 {
		t.Errorf("a signed field: %+v, %v", got, err)
	}
	if err := Decode(Append(nil, &Sought{[]Move{{To: -1}}}), &got); !errcode.Is(err, errcode.Malformed) {
		t.Errorf("an unsigned field: %v", err)
	}
}

func TestFalseCountAllocatesLittle(t *testing.T) {
	var m Fetch
	if err := Decode([]byte{0, 0, 0, 0xff, 0xff, 0x03}, &m); err == nil || cap(m.From) > 1 {
		t.Fatalf("room for %d entries, %v", cap(m.From), err)
	}
}

func FuzzDecode(f *testing.F) {
	kinds, r := everyMessage(), rand.New(rand.NewPCG(3, 4))
	for i, kind := range kinds {
		f.Add(uint8(i), Append(nil, filled(r, kind)))
	}
	f.Fuzz(func(t *testing.T, i uint8, body []byte) {
		m := blank(kinds[int(i)%len(kinds)])
		if Decode(body, m) != nil {
			return
		}
		encoded, again := Append(nil, m), blank(m)
		if err := Decode(encoded, again); err != nil || !bytes.Equal(Append(nil, again), encoded) {
			t.Fatalf("%+v came back as %+v, %v", m, again, err)
		}
	})
}
