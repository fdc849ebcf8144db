package cli

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir"
	core "github.com/weirmq/weir/internal/client"
	"github.com/weirmq/weir/internal/recordtext"
)

// firstContact is how long a command waits for a broker that it has not yet
// reached: long enough for one that is starting, short enough for a typing slip.
const firstContact = 2 * time.Second

// firstContactOfList is firstContact for a cluster's list of addresses. It outlasts two elections.
const firstContactOfList = 5 * time.Second

// connection holds the flags that say how to reach a broker.
type connection struct {
	broker, token, tokenFile, tlsCA string
	name                            string // empty means the default; only consume and forward set it
	tls                             bool
	timeout                         time.Duration
	prefix                          string // of the flags' names; only forward's destination has one
}

// addConnectionFlags adds the flags to cmd and its subcommands.
func addConnectionFlags(cmd *cobra.Command) *connection {
	c := &connection{timeout: 30 * time.Second}
	f := cmd.PersistentFlags()
	f.StringVarP(&c.broker, "broker", "b", weir.DefaultAddr, "the broker's `host:port`, or a cluster's list of them with commas")
	f.StringVar(&c.token, "token", "", "access `token`; other users can see it here, but not in a variable or file")
	f.StringVar(&c.tokenFile, "token-file", "", "`file` that holds the access token, read again for each connection")
	f.BoolVar(&c.tls, "tls", false, "connect with TLS")
	f.StringVar(&c.tlsCA, "tls-ca", "", "connect with TLS, trusting the certificates in this PEM `file`")
	f.Var(durationValue(&c.timeout), "timeout", "how long to keep trying when the broker is away")
	bindEnv(f, "broker", "token", "token-file", "tls", "tls-ca", "timeout")
	return c
}

// with runs work on a client, which it then closes.
func (c *connection) with(cmd *cobra.Command, work func(*weir.Client) error) error {
	client, err := c.dial(cmd)
	if err != nil {
		return err
	}
	return closeAfter(client, work(client))
}

// closeAfter closes c and returns err, or else the error of closing.
func closeAfter(c io.Closer, err error) error {
	closeErr := c.Close()
	if err == nil {
		return closeErr
	}
	return err
}

// dial connects, or gives up after firstContact.
func (c *connection) dial(cmd *cobra.Command) (*weir.Client, error) {
	options, err := c.options(cmd)
	if err != nil {
		return nil, err
	}
	wait := firstContact
	if strings.Contains(c.broker, ",") {
		wait = firstContactOfList
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), wait)
	defer cancel()
	client, err := weir.Dial(ctx, c.broker, options...)
	if errors.Is(err, weir.ErrUnavailable) {
		return nil, unreachableError{err}
	}
	return client, err
}

// unreachableError is a broker that did not answer within firstContact.
type unreachableError struct{ error }

// Error leaves out the deadline, which is this program's own and tells a person nothing.
func (e unreachableError) Error() string {
	return strings.TrimSuffix(e.error.Error(), " ("+context.DeadlineExceeded.Error()+")")
}

// nextStep is what to do about an error of the client's, whose message knows
// nothing of this program. It is empty if there is nothing to add.
func nextStep(err error) string {
	invalid, isInvalid := errors.AsType[x509.CertificateInvalidError](err)
	switch {
	case strings.Contains(err.Error(), "\n"):
	case strings.Contains(err.Error(), "knows of no leader"):
		return "Start the nodes that are down. Only if a majority is lost for good, see 'weir cluster recover --help'."
	case errors.As(err, new(unreachableError)):
		return "Start a broker with 'weir serve', or give its address with --broker or WEIR_BROKER."
	case errors.Is(err, weir.ErrUnavailable):
		return "Check that the broker is running, or wait longer for it with --timeout."
	case errors.Is(err, weir.ErrUnknownTopic):
		return "See 'weir topic list', or make it with 'weir topic create'."
	case errors.Is(err, weir.ErrUnknownGroup):
		return "See 'weir group list'."
	case isInvalid && invalid.Reason == x509.Expired:
		return "Renew the broker's certificate, or check this machine's clock."
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "Give the certificate's authority with --tls-ca, and dial a name that the certificate has."
	}
	return ""
}

// dialPatiently connects, and waits for ever for a broker that is away.
func (c *connection) dialPatiently(cmd *cobra.Command) (*weir.Client, error) {
	for first := true; ; first = false {
		started := time.Now()
		client, err := c.dial(cmd)
		if !errors.As(err, new(unreachableError)) || cmd.Context().Err() != nil {
			return client, err
		}
		if first {
			notef(cmd, "weir: waiting for the broker: %v", err)
		}
		pause(cmd.Context(), time.Second-time.Since(started))
	}
}

// pause sleeps for d, or until ctx ends.
func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// checkBroker returns a usage error if --broker is neither an address nor a list of them.
func (c *connection) checkBroker() error {
	if strings.Contains(c.broker, ",") {
		if _, err := core.SplitAddrs(c.broker, weir.DefaultAddr); err != nil {
			return usageError{err}
		}
		return nil
	}
	if _, port, err := net.SplitHostPort(c.broker); err != nil || port == "" || strings.Contains(c.broker, "/") {
		return usagef("bad broker address %q: write HOST:PORT, like %s", c.broker, weir.DefaultAddr)
	}
	return nil
}

func (c *connection) options(cmd *cobra.Command) ([]weir.DialOption, error) {
	if err := c.checkBroker(); err != nil {
		return nil, err
	}
	token, err := c.bearer(cmd)
	if err != nil {
		return nil, err
	}
	config, err := c.tlsConfig()
	if err != nil {
		return nil, err
	}
	return []weir.DialOption{
		weir.TokenFunc(token), weir.TLS(config), weir.RetryFor(c.timeout), weir.Name(c.name), weir.Logger(slog.New(noteHandler{cmd: cmd})),
	}, nil
}

// bearer returns the function that gives the token. Of --token and --token-file, one
// on the command line wins over the other's variable.
func (c *connection) bearer(cmd *cobra.Command) (func() string, error) {
	flag, fileFlag := c.prefix+"token", c.prefix+"token-file"
	if c.token != "" && c.tokenFile != "" && fromEnv(cmd, flag) == fromEnv(cmd, fileFlag) {
		return nil, usagef("give one of --%s (%s) and --%s (%s), not both", flag, variableOf(cmd, flag), fileFlag, variableOf(cmd, fileFlag))
	}
	if c.tokenFile == "" || c.token != "" && !fromEnv(cmd, flag) {
		return func() string { return c.token }, nil
	}
	token, err := readFirstLine(c.tokenFile, "token")
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(c.tokenFile); err != nil || !info.Mode().IsRegular() { // a pipe can be read only once
		return func() string { return token }, nil
	}
	var mu sync.Mutex
	return func() string {
		mu.Lock()
		defer mu.Unlock()
		if rotated, err := readFirstLine(c.tokenFile, "token"); err == nil { // or else it is being replaced, and the last may still do
			token = rotated
		}
		return token
	}, nil
}

// variableOf is the name of the variable that bindEnv gave a flag.
func variableOf(cmd *cobra.Command, flag string) string {
	return cmd.Flag(flag).Annotations[envAnnotation][0]
}

// readFirstLine reads a secret from a file. what names it in an error.
func readFirstLine(path, what string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("cannot read the %s: %w", what, err)
	}
	// As lines, so that it may have been saved by any editor or by PowerShell.
	lines := recordtext.NewReader(f, recordtext.Form{Format: formatLines, MaxBytes: 4 << 10, Warn: func(string) {}})
	first, err := lines.Next()
	line := strings.TrimSpace(string(first.Value))
	if err != nil || line == "" {
		err = fmt.Errorf("cannot read a %s from the first line of %s", what, path)
	}
	return line, closeAfter(f, err)
}

// tlsConfig returns nil for plain TCP.
func (c *connection) tlsConfig() (*tls.Config, error) {
	if !c.tls && c.tlsCA == "" {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.tlsCA != "" {
		pem, err := os.ReadFile(c.tlsCA)
		if err != nil {
			return nil, fmt.Errorf("cannot read --%stls-ca: %w", c.prefix, err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(strings.TrimPrefix(string(pem), "\ufeff"))) {
			return nil, fmt.Errorf("--%stls-ca: %s holds no PEM certificate", c.prefix, c.tlsCA)
		}
	}
	return config, nil
}

// noteHandler shows the client's log as notes for a person.
type noteHandler struct {
	cmd   *cobra.Command
	attrs []slog.Attr
}

func (noteHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }

func (h noteHandler) WithGroup(string) slog.Handler { return h }

func (h noteHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return noteHandler{h.cmd, slices.Concat(h.attrs, attrs)}
}

func (h noteHandler) Handle(_ context.Context, r slog.Record) error {
	var details []string
	add := func(a slog.Attr) bool {
		details = append(details, a.String())
		return true
	}
	for _, a := range h.attrs {
		add(a)
	}
	r.Attrs(add)
	text := strings.TrimPrefix(r.Message, "weir: ")
	if len(details) > 0 {
		text += " (" + strings.Join(details, ", ") + ")"
	}
	notef(h.cmd, "weir: %s", escape(text))
	return nil
}
