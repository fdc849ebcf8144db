package access

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"
)

// secretPrefix lets people and secret scanners recognise a token.
const secretPrefix = "weir_"

// List returns the tokens in the file at path, oldest first.
func List(path string) ([]Token, error) {
	contents, err := readTokensFile(path)
	if err != nil {
		return nil, err
	}
	return decodeTokens(path, contents)
}

// Create adds a token with t's name, rights and prefixes to the file at path,
// which it makes if need be, and returns the secret. That cannot be had again.
func Create(path string, t Token) (secret string, err error) {
	if err := t.Validate(); err != nil {
		return "", err
	}
	var random [32]byte
	rand.Read(random[:])
	secret = secretPrefix + hex.EncodeToString(random[:])
	t.hash, t.Created = sha256.Sum256([]byte(secret)), time.Now().UTC().Truncate(time.Second)
	err = edit(path, func(tokens []Token) ([]Token, error) {
		if slices.ContainsFunc(tokens, func(other Token) bool { return other.Name == t.Name }) {
			return nil, fmt.Errorf("%s already has a token named %q: revoke it, or choose another name", path, t.Name)
		}
		return append(tokens, t), nil
	})
	if err != nil {
		return "", err
	}
	return secret, nil
}

// Revoke removes the token with the given name from the file at path.
func Revoke(path, name string) error {
	if _, err := List(path); err != nil {
		return err // before a lock file is left beside a mistyped path
	}
	return edit(path, func(tokens []Token) ([]Token, error) {
		i := slices.IndexFunc(tokens, func(t Token) bool { return t.Name == name })
		if i < 0 {
			// The name is not quoted: a secret is easily given in its place.
			return nil, fmt.Errorf("%s has no token of that name: `weir token list` shows the names", path)
		}
		return slices.Delete(tokens, i, i+1), nil
	})
}

// edit replaces the file's tokens with change's result. The lock keeps a
// simultaneous Create from bringing back a token that was just revoked. It is
// on a file of its own because the tokens file is replaced by a rename.
func edit(path string, change func([]Token) ([]Token, error)) (err error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return fmt.Errorf("cannot lock the tokens file: %w", err)
	}
	defer func() { err = errors.Join(err, lock.Unlock()) }()

	tokens, err := List(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errEmptyFile) {
		return err
	}
	if tokens, err = change(tokens); err != nil {
		return err
	}
	contents, err := encodeTokens(tokens)
	if err != nil {
		return err
	}
	return replaceFile(path, contents)
}

// replaceFile swaps in new contents, atomically and durably.
func replaceFile(path string, contents []byte) error {
	f, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-*")
	if err != nil {
		return err
	}
	_, err = f.Write(contents)
	if err = errors.Join(err, inheritOwner(f, path), f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return syncDir(filepath.Dir(path))
}
