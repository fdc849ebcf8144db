package access

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/settings"
)

const fileVersion = 1

// Token describes a token. The secret is not part of it: only its hash is kept.
// A secret is 256 random bits, so a plain hash is as strong as a slow one.
type Token struct {
	Name     string
	Rights   Right
	Prefixes []string // the topics that Rights cover; none means every topic
	Created  time.Time
	hash     [sha256.Size]byte
}

// tokensFile is the file's form. It is JSON rather than a checksummed envelope
// so that configuration management can write it.
type tokensFile struct {
	Version int          `json:"version"`
	Tokens  []tokenEntry `json:"tokens"`
}

type tokenEntry struct {
	Name     string    `json:"name"`
	SHA256   string    `json:"sha256"`
	Rights   []string  `json:"rights"`
	Prefixes []string  `json:"prefixes,omitempty"`
	Created  time.Time `json:"created,omitzero"`
}

// Validate reports what is wrong with the token's name, rights or prefixes.
func (t Token) Validate() error {
	unprintable := func(r rune) bool { return !unicode.IsPrint(r) }
	if t.Name == "" || len(t.Name) > limits.NameBytes || !utf8.ValidString(t.Name) || strings.ContainsFunc(t.Name, unprintable) {
		return fmt.Errorf("a token's name is 1 to %d bytes of printable text", limits.NameBytes)
	}
	if t.Rights == 0 {
		return errors.New("a token needs at least one of the rights produce, consume and admin")
	}
	for _, prefix := range t.Prefixes {
		if settings.CheckTopicName(prefix) != nil {
			return fmt.Errorf("bad prefix %q: a prefix is the plain start of a topic's name (A-Z a-z 0-9 . _ -), with no wildcard", prefix)
		}
	}
	return nil
}

func readTokensFile(path string) ([]byte, error) {
	contents, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: `weir token create` makes the tokens file", err)
	}
	return contents, err
}

// decodeTokens is strict, because a misspelt "prefixes" that was ignored would
// give its token every topic.
func decodeTokens(path string, contents []byte) ([]Token, error) {
	// Editors and shells on Windows add a byte-order mark, or save UTF-16.
	d := json.NewDecoder(transform.NewReader(bytes.NewReader(contents), textunicode.BOMOverride(encoding.Nop.NewDecoder())))
	d.DisallowUnknownFields()
	var file tokensFile
	err := d.Decode(&file)
	switch {
	case errors.Is(err, io.EOF):
		return nil, fmt.Errorf("tokens file %s: %w", path, errEmptyFile)
	case file.Version > fileVersion:
		return nil, fmt.Errorf("tokens file %s has version %d, and this weir reads %d: upgrade weir", path, file.Version, fileVersion)
	case err != nil:
		return nil, fmt.Errorf("tokens file %s is not what `weir token create` writes: %w", path, err)
	case file.Version != fileVersion:
		return nil, fmt.Errorf(`tokens file %s lacks "version": %d`, path, fileVersion)
	}
	if _, err := d.Token(); !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("tokens file %s has text after its closing brace", path)
	}
	tokens := make([]Token, len(file.Tokens))
	names, hashes := map[string]bool{}, map[[sha256.Size]byte]bool{}
	for i, entry := range file.Tokens {
		token, err := entry.token()
		if err == nil && (names[token.Name] || hashes[token.hash]) {
			err = errors.New("an earlier token has the same name or hash")
		}
		if err != nil {
			return nil, fmt.Errorf("tokens file %s, token %d: %w", path, i+1, err)
		}
		tokens[i], names[token.Name], hashes[token.hash] = token, true, true
	}
	return tokens, nil
}

var errEmptyFile = errors.New("the file is empty: add a token with `weir token create`")

func (e tokenEntry) token() (Token, error) {
	rights, err := ParseRights(e.Rights)
	if err != nil {
		return Token{}, err
	}
	if e.Prefixes != nil && len(e.Prefixes) == 0 {
		return Token{}, errors.New(`"prefixes" is empty: leave it out to allow every topic`)
	}
	t := Token{Name: e.Name, Rights: rights, Prefixes: e.Prefixes, Created: e.Created}
	// The value is not quoted: it may be a secret pasted in the wrong place.
	hash, err := hex.DecodeString(e.SHA256)
	if err != nil || len(hash) != len(t.hash) {
		return Token{}, errors.New(`"sha256" is not 64 hexadecimal digits`)
	}
	copy(t.hash[:], hash)
	return t, t.Validate()
}

func encodeTokens(tokens []Token) ([]byte, error) {
	file := tokensFile{Version: fileVersion, Tokens: make([]tokenEntry, len(tokens))}
	for i, t := range tokens {
		file.Tokens[i] = tokenEntry{t.Name, hex.EncodeToString(t.hash[:]), t.Rights.Names(), t.Prefixes, t.Created}
	}
	contents, err := json.MarshalIndent(file, "", "  ")
	return append(contents, '\n'), err
}
