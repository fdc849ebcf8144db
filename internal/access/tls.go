package access

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"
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
	k.reportDates()
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: k.current}, nil
}

type keyPair struct {
	certFile, keyFile string
	log               *slog.Logger

	mu              sync.Mutex // guards the fields below
	certPEM, keyPEM []byte
	cert            *tls.Certificate
	err             error // of the last load
	datesErr        error // of the last look at the certificate's dates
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
	k.reportDates()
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
	if cert.Leaf, err = x509.ParseCertificate(cert.Certificate[0]); err != nil { // a GODEBUG setting can leave it unset
		return fmt.Errorf("%s: %w", k.certFile, err)
	}
	k.certPEM, k.keyPEM, k.cert = certPEM, keyPEM, &cert
	k.log.Info("TLS certificate read", "file", k.certFile, "expires", cert.Leaf.NotAfter)
	return nil
}

// reportDates logs once that the certificate is out of date.
func (k *keyPair) reportDates() {
	err := CheckDates(k.cert.Leaf)
	if err != nil && !sameError(err, k.datesErr) {
		k.log.Error(err.Error(), "file", k.certFile)
	}
	k.datesErr = err
}

// CheckDates returns an error if clients would refuse the broker's certificate now, for its dates.
func CheckDates(cert *x509.Certificate) error {
	switch now := time.Now(); {
	case now.After(cert.NotAfter):
		return fmt.Errorf("the TLS certificate expired at %s: renew it, which needs no restart", cert.NotAfter.Format(time.RFC3339))
	case now.Before(cert.NotBefore):
		return fmt.Errorf("the TLS certificate is not valid until %s: check this machine's clock", cert.NotBefore.Format(time.RFC3339))
	}
	return nil
}

// readPEM drops a byte-order mark, behind which encoding/pem sees no first block.
func readPEM(path string) ([]byte, error) {
	contents, err := os.ReadFile(path)
	return bytes.TrimPrefix(contents, []byte("\uFEFF")), err
}
