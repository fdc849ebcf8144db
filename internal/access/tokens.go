package access

import (
	"bytes"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"
)

// followInterval bounds how long an open connection outlives its token.
const followInterval = 500 * time.Millisecond

// The errors of Check. Neither quotes the token, since errors reach logs.
var (
	ErrNoToken      = errors.New("this broker requires a token: pass one with --token or --token-file")
	ErrUnknownToken = errors.New("the token is unknown or was revoked: make a new one with `weir token create`")
)

// Tokens is a running broker's view of a tokens file.
//
// While the file cannot be read or parsed, the last good contents stay in
// force: a slip in an editor neither lets anyone in nor locks everyone out.
type Tokens struct {
	path string
	log  *slog.Logger
	stop func()

	// mu guards the fields below. It is held while the file is read, so that
	// older contents never replace newer ones.
	mu       sync.Mutex
	contents []byte
	passes   []*Pass
	err      error // why the file is not in force, if it is not
}

// OpenTokens reads the tokens file at path and follows it until Close.
func OpenTokens(path string, log *slog.Logger) (*Tokens, error) {
	t := &Tokens{path: path, log: log}
	if err := t.load(); err != nil {
		return nil, err
	}
	closing, closed := make(chan struct{}), make(chan struct{})
	t.stop = sync.OnceFunc(func() {
		close(closing)
		<-closed
	})
	go func() {
		defer close(closed)
		t.follow(closing)
	}()
	return t, nil
}

// Close stops following the file. Passes stay valid, so that a broker that is
// shutting down can finish what is in flight. A nil *Tokens may be closed.
func (t *Tokens) Close() {
	if t != nil {
		t.stop()
	}
}

// Check returns the pass for a token. A nil *Tokens admits everyone, with the
// nil Pass. Since that Pass allows everything, the error must be checked first.
func (t *Tokens) Check(token string) (*Pass, error) {
	if t == nil {
		return nil, nil
	}
	if token == "" {
		return nil, ErrNoToken
	}
	hash := sha256.Sum256([]byte(token))
	var found *Pass
	for _, p := range t.refresh() {
		if subtle.ConstantTimeCompare(hash[:], p.token.hash[:]) == 1 {
			found = p
		}
	}
	if found == nil {
		return nil, ErrUnknownToken
	}
	return found, nil
}

// Err returns why the file's present contents are not in force, or nil.
func (t *Tokens) Err() error {
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err == nil {
		return nil
	}
	return fmt.Errorf("put the tokens file back as it was, since a new one would revoke the tokens in force (%w)", t.err)
}

// Digest is the same for two files with the same contents, and is empty for a nil *Tokens.
func (t *Tokens) Digest() string {
	if t == nil {
		return ""
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return fmt.Sprintf("%.8x", sha256.Sum256(t.contents))
}

// follow polls rather than watches: that also works through the symbolic links
// and bind mounts by which containers are handed their secrets.
func (t *Tokens) follow(closing <-chan struct{}) {
	tick := time.NewTicker(followInterval)
	defer tick.Stop()
	for {
		select {
		case <-closing:
			return
		case <-tick.C:
			t.refresh()
		}
	}
}

// refresh brings the passes up to date with the file and returns them.
func (t *Tokens) refresh() []*Pass {
	t.mu.Lock()
	defer t.mu.Unlock()
	err := t.load()
	if err != nil && !sameError(err, t.err) {
		t.log.Error("the tokens file is unusable; the tokens last read stay in force", "err", err)
	}
	t.err = err
	return t.passes
}

func (t *Tokens) load() error {
	contents, err := readTokensFile(t.path)
	if err != nil {
		return err
	}
	if t.contents != nil && t.err == nil && bytes.Equal(contents, t.contents) {
		return nil
	}
	tokens, err := decodeTokens(t.path, contents)
	if err != nil {
		return err
	}
	t.contents = contents
	t.replace(tokens)
	t.log.Info("tokens read", "file", t.path, "count", len(tokens))
	return nil
}

// replace keeps the passes of unchanged tokens, and so their connections.
func (t *Tokens) replace(tokens []Token) {
	old := make(map[string]*Pass, len(t.passes))
	for _, p := range t.passes {
		old[p.Name()] = p
	}
	t.passes = make([]*Pass, len(tokens))
	for i, token := range tokens {
		if p := old[token.Name]; p != nil && sameGrant(p.token, token) {
			t.passes[i] = p
			delete(old, token.Name)
		} else {
			t.passes[i] = newPass(token)
		}
	}
	for name, p := range old {
		p.revoke()
		t.log.Info("token revoked or changed; closing its connections", "name", name)
	}
}

func sameGrant(a, b Token) bool {
	return a.hash == b.hash && a.Rights == b.Rights && slices.Equal(a.Prefixes, b.Prefixes)
}

// sameError lets a fault that is met at every poll be logged once.
func sameError(err, last error) bool {
	return last != nil && err.Error() == last.Error()
}
