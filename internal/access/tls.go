package access

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
)

// ServerTLS returns a configuration that presents the certificate in certFile,
// as that file stands at each handshake. While the two files do not make a
// pair, as in the middle of a renewal, the last good pair is presented.
func ServerTLS(certFile, keyFile string, log *slog.Logger) (*tls.Config, error) {
	if certFile == "" || keyFile == "" {
		return nil, errors.New("TLS needs both a certificate (--tls-cert) and its key (--tls-key)")
	}
	k := &keyPair{certFile: certFile, keyFile: keyFile, log: log}
	if err := k.load(); err != nil {
		return nil, err
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: k.current}, nil
}

type keyPair struct {
	certFile, keyFile string
	log               *slog.Logger

	mu              sync.Mutex // guards the fields below
	certPEM, keyPEM []byte
	cert            *tls.Certificate
	err             error // of the last load
}

// current reads both files each time. That costs far less than the handshake,
// and unlike a look at their times it cannot miss a change.
func (k *keyPair) current(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	err := k.load()
	if err != nil && !sameError(err, k.err) {
		k.log.Error("the TLS files are unusable; the certificate last read stays in use", "err", err)
	}
	k.err = err
	return k.cert, nil
}

func (k *keyPair) load() error {
	certPEM, err := readPEM(k.certFile)
	if err != nil {
		return fmt.Errorf("TLS certificate: %w", err)
	}
	keyPEM, err := readPEM(k.keyFile)
	if err != nil {
		return fmt.Errorf("TLS key: %w", err)
	}
	if k.cert != nil && bytes.Equal(certPEM, k.certPEM) && bytes.Equal(keyPEM, k.keyPEM) {
		return nil
	}
	cert, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return fmt.Errorf("%s and %s are not a PEM certificate and its unencrypted key: %w", k.certFile, k.keyFile, err)
	}
	k.certPEM, k.keyPEM, k.cert = certPEM, keyPEM, &cert
	k.log.Info("TLS certificate read", "file", k.certFile)
	return nil
}

// readPEM drops a byte-order mark, behind which encoding/pem sees no first block.
func readPEM(path string) ([]byte, error) {
	contents, err := os.ReadFile(path)
	return bytes.TrimPrefix(contents, []byte("\uFEFF")), err
}
