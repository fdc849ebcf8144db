package cluster

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"strconv"
)

// Peers speak mutual TLS. A node makes itself a certificate at each start, which names its id and
// is signed by the cluster's authority. It sends the authority's certificate too, so a joiner can
// check both against the fingerprint in its key. Go's own verification is off, because it would
// check host names and dates.

var errOtherCluster = errors.New("it belongs to another cluster")

// issue makes a certificate for a node.
func (a authority) issue(id uint64) (tls.Certificate, error) {
	parent, err := x509.ParseCertificate(a.Certificate)
	if err != nil || len(a.Seed) != ed25519.SeedSize {
		return tls.Certificate{}, errors.Join(errors.New("the cluster's authority is malformed"), err)
	}
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: strconv.FormatUint(id, 10)}, NotBefore: notBefore, NotAfter: notAfter,
		KeyUsage: x509.KeyUsageDigitalSignature,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, public, ed25519.NewKeyFromSeed(a.Seed))
	return tls.Certificate{Certificate: [][]byte{der, a.Certificate}, PrivateKey: private}, err
}

// idOf returns the id of the node at the other end of a connection, if it is in this cluster.
func (f fingerprint) idOf(state tls.ConnectionState) (uint64, error) {
	chain := state.PeerCertificates
	if len(chain) != 2 || sha256.Sum256(chain[1].Raw) != f || chain[0].CheckSignatureFrom(chain[1]) != nil {
		return 0, errOtherCluster
	}
	return strconv.ParseUint(chain[0].Subject.CommonName, 10, 64)
}

// dialConfig trusts only this cluster's nodes. A joiner has no certificate yet.
func (f fingerprint) dialConfig(own ...tls.Certificate) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: own, DynamicRecordSizingDisabled: true,
		InsecureSkipVerify: true, // VerifyConnection does it
		VerifyConnection: func(state tls.ConnectionState) error {
			_, err := f.idOf(state)
			return err
		},
	}
}

// listenConfig lets anyone finish the handshake. A caller whose certificate fails idOf may only ask to join.
func listenConfig(own tls.Certificate) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{own}, DynamicRecordSizingDisabled: true,
		ClientAuth: tls.RequestClientCert, SessionTicketsDisabled: true,
	}
}
