package forward

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"testing"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/test/testport"
)

func TestTLSAndTokensWithTheLeastRights(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		from, to := newNode(t, p, secured(access.Consume)), newNode(t, p, secured(access.Produce))
		from.create(testTopic, 3)
		from.fill(testTopic, 2, 10, 5)
		j := start(t, from, to, untilEnd)
		j.succeeds()
		j.saidOnce("default number of partitions there: 1, where 3 was wanted")
		same(t, to.contents(testTopic)[0], from.contents(testTopic)[2])
	})
}

func TestAMistakeIsNamedWhileTheOtherSideIsAway(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		secure, away := newNode(t, p, secured(access.Admin)), newNode(t, p)
		away.link.goDown()
		wrongToken := map[protocol]string{viaWeir: "token", viaKafka: "SASL_AUTHENTICATION_FAILED"}[p]
		for want, spoil := range map[string]func(*Endpoint){
			wrongToken:    func(e *Endpoint) { e.Token = func() string { return "wrong" } },
			"certificate": func(e *Endpoint) { e.TLS = &tls.Config{RootCAs: x509.NewCertPool()} },
		} {
			j := start(t, secure, away, func(c *Config) { spoil(&c.From) })
			j.fails("the source: ")
			j.fails(want)
			j = start(t, away, secure, func(c *Config) { spoil(&c.To) })
			j.fails("the destination: ")
			j.fails(want)
		}

		nowhere := testport.Next()
		j := start(t, away, secure, func(c *Config) { c.To.Hosts = []string{nowhere} })
		j.awaitNote(nowhere)
		j.stop()
	})
}

func TestAMechanismThatIsNotOfferedIsNamed(t *testing.T) {
	t.Parallel()
	from, to := newNode(t, viaWeir), newNode(t, viaKafka, secured(access.Admin))
	start(t, from, to, func(c *Config) { c.To.Mechanism = ScramSHA512 }).fails("UNSUPPORTED_SASL_MECHANISM")
}

func TestATopicThatCannotBeMadeIsNamed(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		from := newNode(t, viaWeir)
		to := newNode(t, p, secured(access.Produce), func(n *node) { n.noAutoCreate = true })
		from.create(testTopic, 1)
		start(t, from, to, impatient).fails("does not make topics by itself")
	})
}

func TestForwardingIntoItselfIsRefused(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		n := newNode(t, p)
		n.create(testTopic, 1)
		n.fill(testTopic, 0, 10, 5)
		_, port, err := net.SplitHostPort(n.link.addr())
		check(t, err)
		for _, other := range []Address{
			n.endpoint().Address,
			{Kafka: p == viaKafka, Hosts: []string{"localhost:" + port}},
			{Hosts: []string{n.addr}},
		} {
			start(t, n, n, func(c *Config) { c.To.Address = other }).fails("into itself")
			start(t, n, n, func(c *Config) { c.From.Address = other }).fails("into itself")
		}
		start(t, n, n, untilEnd, func(c *Config) { c.Prefix = "copy." }).succeeds()
		if n.count(testTopic) != 10 || n.count("copy."+testTopic) != 10 {
			t.Errorf("the topic has %d records, and its copy %d", n.count(testTopic), n.count("copy."+testTopic))
		}
	})
}

func TestAStrangerIsWaitedOutAndARevokedTokenIsNot(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		from, to, stranger := newNode(t, viaWeir), newNode(t, p, secured(access.Admin)), newNode(t, p, secured(access.Admin))
		from.create(testTopic, 1)
		from.fill(testTopic, 0, 10, 5)
		j := start(t, from, to)
		from.awaitCommitted(10)

		home := to.link.pointAt(stranger.link.addr())
		to.link.cut()
		from.fill(testTopic, 0, 10, 5)
		j.awaitNote("certificate")
		to.link.pointAt(home)
		from.awaitCommitted(20)
		mirrored(t, from, to)

		check(t, access.Revoke(to.tokensFile, "forwarder"))
		j.fails("the destination: ")
	})
}
