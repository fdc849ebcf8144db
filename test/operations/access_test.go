package operations

import (
	"io"
	"io/fs"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/access/accesstest"
)

func TestTLSAndTokensTogether(t *testing.T) {
	dir := t.TempDir()
	var log accesstest.Log
	cfg := embedded.Config{TLSCert: filepath.Join(dir, "cert"), TLSKey: filepath.Join(dir, "key"), Tokens: filepath.Join(dir, "tokens"), Logger: log.Logger()}
	trustsOld := accesstest.WriteCertificate(t, cfg.TLSCert, cfg.TLSKey)
	secret, err := access.Create(cfg.Tokens, access.Token{Name: "operator", Rights: access.Admin})
	if err != nil {
		t.Fatal(err)
	}
	s := embed(t, cfg, weir.TLS(trustsOld), weir.Token(secret))
	s.produce("t", 0, 10, 10)
	s.must(s.Backup(s.ctx, io.Discard))

	trustsNew := accesstest.WriteCertificate(t, cfg.TLSCert, cfg.TLSKey)
	s.produce("t", 10, 10, 10) // a renewal leaves open connections alone
	s.Client = s.dial(weir.TLS(trustsNew), weir.Token(secret))
	s.holds("t", 0, 20)

	for cause, options := range map[string][]weir.DialOption{
		"certificate":      {weir.TLS(trustsOld), weir.Token(secret)},
		"needs TLS":        {weir.Token(secret)},
		"requires a token": {weir.TLS(trustsNew)},
		"unknown":          {weir.TLS(trustsNew), weir.Token(secret + "0")},
	} {
		if _, err := weir.Dial(s.ctx, s.addr, options...); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("Dial = %v, want %q", err, cause)
		}
	}
	s.must(access.Revoke(cfg.Tokens, "operator"))
	s.eventually("the revoked client was refused", func() bool {
		_, err := s.ListTopics(s.ctx)
		return err != nil && strings.Contains(err.Error(), "revoked")
	})
	s.must(s.stop())
	if strings.Contains(log.String(), secret[5:25]) {
		t.Errorf("the token reached the log:\n%s", &log)
	}
}

func TestDataIsPrivateToItsOwner(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("files there take their directory's access list")
	}
	s := embed(t, embedded.Config{})
	s.create("t", weir.SegmentBytes(4<<10))
	s.produce("t", 0, 300, 100)
	seen := 0
	s.must(filepath.WalkDir(s.dir, func(path string, entry fs.DirEntry, err error) error {
		s.must(err)
		info, err := entry.Info()
		seen++
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
	if seen < 10 {
		t.Errorf("only %d files were seen", seen)
	}
}
