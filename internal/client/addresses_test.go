package client

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/wire"
)

func TestSplitAddrs(t *testing.T) {
	for text, want := range map[string]string{"a:1": "a:1", " a:1 , [::1]:2,a:1": "a:1 [::1]:2", ":7420": ":7420"} {
		got, err := SplitAddrs(text, "")
		if err != nil || strings.Join(got, " ") != want {
			t.Errorf("%q is %q, %v", text, got, err)
		}
	}
	for text, culprit := range map[string]string{
		"": `""`, "a": `"a"`, "a:1,": `""`, "a:1,b": `"b"`, "a:1,b:": `"b:"`, "a:1,b:70000": `"b:70000"`,
		"a:1,http://b:2": `"http://b:2"`, "a:1 b:2,c:3": `"a:1 b:2"`,
	} {
		_, err := SplitAddrs(text, "")
		if err == nil || !strings.Contains(err.Error(), "bad broker address "+culprit) {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestTheOrderOfAddresses(t *testing.T) {
	book, now := newAddressBook([]string{"a", "b", "c"}), time.Now()
	first, second := wire.Welcome{Cluster: "x", Term: 1}, wire.Welcome{Cluster: "x", Term: 2}
	want := func(order ...string) {
		t.Helper()
		if got := book.candidates(); !slices.Equal(got, order) {
			t.Fatalf("got %v, want %v", got, order)
		}
	}
	book.noteWelcome("b", first, now)
	want("b", "a", "c")
	book.noteSilence("b", first, time.Second)
	want("a", "c", "b")
	book.noteWelcome("hint 1", second, now)
	book.noteWelcome("c", second, now)
	want("c", "hint 1", "a", "b")
	book.noteWelcome("hint 2", second, now)
	want("hint 2", "c", "a", "b")
}

func TestASlowLeaderIsGivenLonger(t *testing.T) {
	const most = 10 * time.Second
	book, now, usual := newAddressBook([]string{"a"}), time.Now(), usualFailover.silence
	welcome := wire.Welcome{Cluster: "x", Term: 1}
	want := func(why string, limit time.Duration) {
		t.Helper()
		if got := book.silenceLimit(welcome, most, now); got != limit {
			t.Fatalf("%s, the limit is %v, want %v", why, got, limit)
		}
	}
	giveUpAndReconnect := func(term uint64) {
		limit := book.silenceLimit(welcome, most, now)
		book.noteSilence("a", welcome, limit)
		book.noteSilence("a", welcome, limit) // as a second connection does
		welcome.Term = term
		book.noteWelcome("a", welcome, now)
	}
	book.noteWelcome("a", welcome, now)
	want("at first", usual)
	for _, limit := range []time.Duration{2 * usual, 4 * usual, most, most} {
		giveUpAndReconnect(1)
		want("with the same leader", limit)
	}
	giveUpAndReconnect(2)
	want("with a new leader", usual)
	giveUpAndReconnect(2)
	now = now.Add(usualFailover.memory)
	want("long after", usual)
	welcome = wire.Welcome{}
	want("on one machine", most)
}

func TestWhichHintsAreTrusted(t *testing.T) {
	const loopback, near, far = "127.0.0.1:1", "192.0.2.1:1", "192.0.2.2:1"
	anything := hintTerms{listed: true, tls: true}
	for _, test := range []struct {
		terms    hintTerms
		from, to string
		want     bool
	}{
		{hintTerms{}, near, far, true},
		{hintTerms{}, loopback, "[::1]:2", true},
		{hintTerms{}, loopback, far, false},
		{hintTerms{token: true}, near, far, false},
		{hintTerms{token: true, listed: true}, near, far, true},
		{hintTerms{token: true, tls: true}, loopback, far, true},
		{anything, near, loopback, false},
		{anything, near, "[::ffff:127.0.0.1]:1", false},
		{anything, loopback, "0.0.0.0:1", false},
		{anything, near, "[::]:1", false},
		{anything, near, ":1", false},
	} {
		if got := test.terms.trusts(test.from, test.to); got != test.want {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}
