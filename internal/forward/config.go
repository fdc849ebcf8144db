package forward

import (
	"crypto/tls"
	"time"
)

// Config says what to forward. The caller has checked the names in it.
type Config struct {
	From, To Endpoint
	Topics   []string // with no repeats
	Group    string
	Prefix   string // of each topic's name at the destination

	// DeadLetter is a topic on the source for the records that the destination can
	// never take. With none, such a record is an error.
	DeadLetter string
	// UntilEnd stops once the group has reached the ends seen at the start.
	UntilEnd bool
	// MoveGroups are put at the same records on the destination. It needs UntilEnd.
	MoveGroups []string

	// Name is shown as the group's member. Empty means the host's name and the process id.
	Name string
	// Silence is how long a link may make no progress before it counts as lost. It is
	// also the session timeout in the group. Zero means 10 s.
	Silence time.Duration
	// Note gets sentences for the operator, from any goroutine. They may quote a broker.
	Note func(string)
}

// Endpoint says how to reach one side.
type Endpoint struct {
	Address
	TLS   *tls.Config   // nil means plain TCP
	Token func() string // for Kafka, the SASL password; nil means none

	// For Kafka only, and used only with a Token.
	Mechanism string // one of the constants below; empty means Plain
	User      string
}

// The SASL mechanisms.
const (
	Plain       = "plain"
	ScramSHA256 = "scram-sha-256"
	ScramSHA512 = "scram-sha-512"
)

const (
	defaultSilence = 10 * time.Second
	// stopGrace is how long a stop waits for the answers to what is in flight, and
	// then how long it waits for the last commit.
	stopGrace = 5 * time.Second
)
