package access

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	textunicode "golang.org/x/text/encoding/unicode"

	"github.com/weirmq/weir/internal/access/accesstest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func create(t *testing.T, path, name string, rights Right, prefixes ...string) string {
	t.Helper()
	secret, err := Create(path, Token{Name: name, Rights: rights, Prefixes: prefixes})
	must(t, err)
	return secret
}

func open(t *testing.T, path string) (*Tokens, *accesstest.Log) {
	t.Helper()
	log := new(accesstest.Log)
	tokens, err := OpenTokens(path, log.Logger())
	must(t, err)
	t.Cleanup(tokens.Close)
	return tokens, log
}

func pass(t *testing.T, tokens *Tokens, secret string) *Pass {
	t.Helper()
	p, err := tokens.Check(secret)
	must(t, err)
	return p
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	contents, err := os.ReadFile(path)
	must(t, err)
	return contents
}

func TestRights(t *testing.T) {
	narrow := newPass(Token{Rights: Consume, Prefixes: []string{"a.", "orders"}})
	revoked := newPass(Token{Rights: Admin})
	revoked.revoke()
	for name, c := range map[string]struct {
		pass             *Pass
		right            Right
		topic            string
		has, allows, all bool
	}{
		"no tokens":        {nil, Admin, "x", true, true, true},
		"its own right":    {newPass(Token{Rights: Produce}), Produce, "x", true, true, true},
		"another right":    {newPass(Token{Rights: Produce}), Consume, "x", false, false, false},
		"one of several":   {newPass(Token{Rights: Produce}), Produce | Consume, "x", true, true, true},
		"admin implies":    {newPass(Token{Rights: Admin}), Consume, "x", true, true, true},
		"none imply admin": {newPass(Token{Rights: Produce | Consume}), Admin, "x", false, false, false},
		"inside a prefix":  {narrow, Consume, "orders.eu", true, true, false},
		"outside":          {narrow, Consume, "my.orders", true, false, false},
		"another case":     {narrow, Consume, "Orders", true, false, false},
		"prefix, no right": {narrow, Produce, "orders", false, false, false},
		"revoked":          {revoked, Consume, "x", false, false, false},
	} {
		has, allows, all := c.pass.Has(c.right), c.pass.Allows(c.right, c.topic), c.pass.AllowsAll(c.right)
		if has != c.has || allows != c.allows || all != c.all {
			t.Errorf("%s: Has, Allows, AllowsAll = %v, %v, %v; want %v, %v, %v", name, has, allows, all, c.has, c.allows, c.all)
		}
	}
}

func TestCheck(t *testing.T) {
	path := filepath.Join(t.TempDir(), "tokens")
	secret := create(t, path, "shop", Produce)
	tokens, log := open(t, path)
	if got := pass(t, tokens, secret).Name(); got != "shop" {
		t.Errorf("name = %q", got)
	}
	stored := fmt.Sprintf("%x", pass(t, tokens, secret).token.hash)
	for token, want := range map[string]error{"": ErrNoToken, secret[1:]: ErrUnknownToken, "shop": ErrUnknownToken, stored: ErrUnknownToken} {
		if _, err := tokens.Check(token); !errors.Is(err, want) {
			t.Errorf("Check(%q) = %v, want %v", token, err, want)
		}
	}
	pass(t, tokens, create(t, path, "usable at once", Consume))
	if strings.Contains(log.String()+string(read(t, path)), strings.TrimPrefix(secret, secretPrefix)) {
		t.Error("the secret is in the log or the file")
	}
}

func TestOnlyChangedTokensLoseTheirPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "tokens")
		secrets := []string{create(t, path, "kept", Produce), create(t, path, "revoked", Produce), create(t, path, "narrowed", Admin, "wide")}
		tokens, _ := open(t, path)
		kept, revoked, narrowed := pass(t, tokens, secrets[0]), pass(t, tokens, secrets[1]), pass(t, tokens, secrets[2])

		must(t, Revoke(path, "revoked"))
		must(t, os.WriteFile(path, bytes.Replace(read(t, path), []byte("wide"), []byte("slim"), 1), 0o600))
		time.Sleep(2 * followInterval)

		if kept.Context().Err() != nil || revoked.Context().Err() == nil || narrowed.Context().Err() == nil {
			t.Errorf("contexts: kept %v, revoked %v, narrowed %v", kept.Context().Err(), revoked.Context().Err(), narrowed.Context().Err())
		}
		if _, err := tokens.Check(secrets[1]); err == nil {
			t.Error("a revoked token was admitted")
		}
		if p := pass(t, tokens, secrets[2]); p.Allows(Admin, "wide") || !p.Allows(Admin, "slim") {
			t.Error("the new prefix is not in force")
		}
	})
}

func TestUnusableFileChangesNothing(t *testing.T) {
	for name, spoil := range map[string]func(string) error{
		"deleted": os.Remove,
		"emptied": func(path string) error { return os.Truncate(path, 0) },
		"cut":     func(path string) error { return os.Truncate(path, 50) },
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "tokens")
			secret := create(t, path, "shop", Produce)
			good := read(t, path)
			tokens, log := open(t, path)
			before := pass(t, tokens, secret)
			must(t, spoil(path))
			if _, err := tokens.Check("anything"); err == nil {
				t.Error("a stranger was admitted")
			}
			if err := tokens.Err(); err == nil || !strings.Contains(err.Error(), "would revoke") {
				t.Errorf("want a warning against a new file: %v", err)
			}
			if pass(t, tokens, secret) != before || tokens.Err() == nil || strings.Count(log.String(), "level=ERROR") != 1 {
				t.Errorf("want the same pass and one error; Err = %v, log:\n%s", tokens.Err(), log)
			}
			if _, err := OpenTokens(path, log.Logger()); err == nil {
				t.Error("a broker could start on it")
			}
			must(t, os.WriteFile(path, good, 0o600))
			if pass(t, tokens, secret) != before || tokens.Err() != nil {
				t.Errorf("after mending: Err = %v", tokens.Err())
			}
		})
	}
}

func TestBadFilesAreRefusedByName(t *testing.T) {
	entry := `{"name":"a","sha256":"` + strings.Repeat("0", 64) + `","rights":["admin"]`
	file := func(entries string) string { return `{"version":1,"tokens":[` + entries + `]}` }
	for contents, want := range map[string]string{
		file(entry + `,"prefix":["x"]}`):             `unknown field "prefix"`,
		file(entry + `,"prefixes":[]}`):              "is empty",
		file(entry + `,"prefixes":[""]}`):            "bad prefix",
		file(entry + `,"prefixes":["orders.*"]}`):    "no wildcard",
		file(entry + `},` + entry + `}`):             "same name",
		file(`{"name":"a","rights":["root"]}`):       `unknown right "root"`,
		file(`{"sha256":"weir_x","rights":[]}`):      "64 hexadecimal",
		file(entry+`}`) + file(""):                   "after its closing brace",
		`{"version":2,"tokens":[],"expires":"soon"}`: "upgrade weir",
		`{}`:     "lacks",
		"weir_x": "is not what",
	} {
		_, err := decodeTokens("f", []byte(contents))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "weir_x") {
			t.Errorf("%s: got %v, want %q", contents, err, want)
		}
	}
}

func TestFileSavedOnWindows(t *testing.T) {
	path := filepath.Join(t.TempDir(), "tokens")
	secret := create(t, path, "café", Produce)
	crlf := bytes.ReplaceAll(read(t, path), []byte("\n"), []byte("\r\n"))
	utf16, err := textunicode.UTF16(textunicode.LittleEndian, textunicode.UseBOM).NewEncoder().Bytes(crlf)
	must(t, err)
	for _, contents := range [][]byte{crlf, append([]byte("\uFEFF"), crlf...), utf16} {
		must(t, os.WriteFile(path, contents, 0o600))
		if tokens, _ := open(t, path); pass(t, tokens, secret).Name() != "café" {
			t.Errorf("misread %q", contents)
		}
	}
}

func TestSimultaneousEditsAreAllKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "tokens")
	create(t, path, "old", Admin)
	errs := make([]error, 9)
	var wg sync.WaitGroup
	wg.Go(func() { errs[8] = Revoke(path, "old") })
	for i := range 8 {
		wg.Go(func() { _, errs[i] = Create(path, Token{Name: fmt.Sprint(i), Rights: Produce}) })
	}
	wg.Wait()
	must(t, errors.Join(errs...))
	tokens, err := List(path)
	if err != nil || len(tokens) != 8 || bytes.Contains(read(t, path), []byte("old")) {
		t.Errorf("got %v, %v", tokens, err)
	}
}

func TestEditLeavesAForeignFileAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "notes")
	must(t, os.WriteFile(path, []byte("mine"), 0o600))
	if _, err := Create(path, Token{Name: "a", Rights: Admin}); err == nil || string(read(t, path)) != "mine" {
		t.Errorf("Create = %v, and the file holds %q", err, read(t, path))
	}
}

func FuzzDecodeTokens(f *testing.F) {
	seed, err := encodeTokens([]Token{{Name: "a", Rights: Produce | Admin, Prefixes: []string{"x"}}})
	must(f, err)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, contents []byte) {
		tokens, err := decodeTokens("f", contents)
		if err != nil {
			return
		}
		for i := range tokens {
			tokens[i].Created = time.Time{} // some zones parse that cannot be written
		}
		encoded, err := encodeTokens(tokens)
		must(t, err)
		again, err := decodeTokens("f", encoded)
		must(t, err)
		for i := range tokens {
			if again[i].Name != tokens[i].Name || !sameGrant(again[i], tokens[i]) {
				t.Fatalf("%v came back as %v", tokens[i], again[i])
			}
		}
	})
}
