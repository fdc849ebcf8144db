package access

import (
	"crypto/tls"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/access/accesstest"
)

func handshake(t *testing.T, server, client *tls.Config) error {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer func() { must(t, listener.Close()) }()
	near, err := net.Dial("tcp", listener.Addr().String())
	must(t, err)
	defer func() { must(t, near.Close()) }()
	far, err := listener.Accept()
	must(t, err)
	defer func() { must(t, far.Close()) }()
	served := make(chan error)
	go func() { served <- tls.Server(far, server).Handshake() }()
	return errors.Join(tls.Client(near, client).Handshake(), <-served)
}

func TestCertificateIsRenewedOneFileAtATime(t *testing.T) {
	dir := t.TempDir()
	cert, key := filepath.Join(dir, "cert"), filepath.Join(dir, "key")
	trustsOld := accesstest.WriteCertificate(t, cert, key)
	var log accesstest.Log
	server, err := ServerTLS(cert, key, log.Logger())
	must(t, err)
	must(t, handshake(t, server, trustsOld))

	trustsNew := accesstest.WriteCertificate(t, cert, key+".next")
	must(t, handshake(t, server, trustsOld))
	must(t, handshake(t, server, trustsOld))
	if strings.Count(log.String(), "level=ERROR") != 1 {
		t.Errorf("want the mismatch logged once:\n%s", &log)
	}

	must(t, os.Rename(key+".next", key))
	must(t, handshake(t, server, trustsNew))
	if handshake(t, server, trustsOld) == nil {
		t.Error("the old certificate is still presented")
	}
}

func TestTLSFilesAtStart(t *testing.T) {
	dir := t.TempDir()
	cert, key, marked := filepath.Join(dir, "cert"), filepath.Join(dir, "key"), filepath.Join(dir, "marked")
	accesstest.WriteCertificate(t, cert, key)
	log := new(accesstest.Log).Logger()
	for files, want := range map[[2]string]string{{cert, ""}: "--tls-key", {key, cert}: "switched", {cert, marked}: "TLS key"} {
		if _, err := ServerTLS(files[0], files[1], log); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", files, err, want)
		}
	}
	must(t, os.WriteFile(marked, []byte("\uFEFF"+strings.ReplaceAll(string(read(t, cert)), "\n", "\r\n")), 0o600))
	_, err := ServerTLS(marked, key, log)
	must(t, err)
}
