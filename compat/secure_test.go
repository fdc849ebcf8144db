package compat

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// certificate writes a certificate for 127.0.0.1, and its key.
func certificate(t *testing.T, dir string) (certFile, keyFile string) {
	server := httptest.NewTLSServer(nil)
	server.Close()
	pair := server.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	check(t, err)
	certFile, keyFile = filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	check(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}), 0o600))
	check(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	return certFile, keyFile
}

// TestTLSAndTokens has Java produce and librdkafka consume, both over SASL_SSL.
func TestTLSAndTokens(t *testing.T) {
	t.Parallel()
	useTLSAndTokens(t, func(serveFlags, _ []string) *broker { return serve(t, t.TempDir(), serveFlags...) })
}

func TestTLSAndTokensThroughAFollower(t *testing.T) {
	t.Parallel()
	useTLSAndTokens(t, func(serveFlags, adminFlags []string) *broker {
		_, followers := grow(t, t.TempDir(), serveFlags...).roles(adminFlags...)
		return followers[0]
	})
}

// useTLSAndTokens gives the clients the address of the broker that start returns.
func useTLSAndTokens(t *testing.T, start func(serveFlags, adminFlags []string) *broker) {
	need(t, "kafka", "kcat")
	dir := t.TempDir()
	cert, key := certificate(t, dir)
	tokens, properties := filepath.Join(dir, "tokens"), filepath.Join(dir, "client.properties")
	token := func(right string) string {
		return strings.TrimSpace(run(t, "", weirCommand("token", "create", right, "--rights", right, "--tokens", tokens)...))
	}
	producing, consuming := token("produce"), token("consume")
	b := start([]string{"--tls-cert", cert, "--tls-key", key, "--tokens", tokens}, []string{"--tls-ca", cert, "--token", token("admin")})

	check(t, os.WriteFile(properties, fmt.Appendf(nil, `security.protocol=SASL_SSL
sasl.mechanism=PLAIN
sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username="weir" password="%s";
ssl.truststore.type=PEM
ssl.truststore.location=%s
`, producing, cert), 0o600))
	run(t, "two teas\n", java("org.apache.kafka.tools.ConsoleProducer", "--bootstrap-server", b.kafka, "--topic", "orders", "--command-config", properties)...)

	kcat := []string{"kcat", "-b", b.kafka, "-C", "-e", "-t", "orders", "-m", "100", "-X", "security.protocol=SASL_SSL",
		"-X", "ssl.ca.location=" + cert, "-X", "sasl.mechanism=PLAIN", "-X", "sasl.username=weir", "-X"}
	matches(t, run(t, "", append(kcat, "sasl.password="+consuming)...), "^two teas\n$")
	for password, complaint := range map[string]string{producing: "Topic authorization failed", "wrong": "unknown or was revoked"} {
		r := launch(t, slices.Concat(kcat, []string{"sasl.password=" + password})...)
		eventually(t, "kcat says "+complaint, func() bool { return strings.Contains(r.log.String(), complaint) })
		matches(t, r.out.String(), "^$")
	}
}

// TestTransactionsStop checks that a client that needs them ends, and says why.
func TestTransactionsStop(t *testing.T) {
	t.Parallel()
	need(t, "python")
	b := newBroker(t)
	r := launch(t, python("-c", fmt.Sprintf(
		"import confluent_kafka as k; k.Producer({'bootstrap.servers': %q, 'transactional.id': 'x'}).init_transactions()", b.kafka))...)
	eventually(t, "the producer stops", func() bool { return strings.Contains(r.log.String(), "KafkaException") })
	matches(t, r.log.String(), "transactions are not supported")
	matches(t, b.log.String(), "transactions are not supported")
}
