package cli

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/forward"
)

// endpointFlags say how to reach one side of a forwarder. The two sides share no flag and no variable.
type endpointFlags struct {
	connection
	addressFlag     string // "from" or "to"
	address         string
	mechanism, user string
}

func addSourceFlags(f *pflag.FlagSet) *endpointFlags {
	e := &endpointFlags{addressFlag: "from"}
	f.StringVar(&e.address, "from", "", "the source's `address` (default: that of --broker)")
	f.StringVarP(&e.broker, "broker", "b", weir.DefaultAddr, "the source's `host:port`, or a cluster's list of them with commas")
	bindEnv(f, "broker")
	e.addSecurityFlags(f, "source")
	return e
}

func addDestinationFlags(f *pflag.FlagSet) *endpointFlags {
	e := &endpointFlags{addressFlag: "to"}
	e.prefix = "to-"
	f.StringVar(&e.address, "to", "", "the destination's `address` (required)")
	bindEnv(f, "to")
	e.addSecurityFlags(f, "destination")
	return e
}

func (e *endpointFlags) addSecurityFlags(f *pflag.FlagSet, side string) {
	p := e.prefix
	f.StringVar(&e.token, p+"token", "", "the "+side+"'s access `token`, or SASL password; other users can see it here")
	f.StringVar(&e.tokenFile, p+"token-file", "", "`file` that holds the "+side+"'s token, read again for each connection")
	f.BoolVar(&e.tls, p+"tls", false, "connect to the "+side+" with TLS")
	f.StringVar(&e.tlsCA, p+"tls-ca", "", "connect to the "+side+" with TLS, trusting the certificates in this PEM `file`")
	mechanisms := choiceValue(&e.mechanism, forward.Plain, forward.ScramSHA256, forward.ScramSHA512)
	f.Var(mechanisms, p+"sasl", "SASL mechanism of a Kafka "+side+" (default: plain, if there is a token)")
	f.StringVar(&e.user, p+"sasl-user", "weir", "SASL user `name` at a Kafka "+side)
	bindEnv(f, p+"token", p+"token-file", p+"tls", p+"tls-ca", p+"sasl", p+"sasl-user")
}

func (e *endpointFlags) endpoint(cmd *cobra.Command) (forward.Endpoint, error) {
	given := cmd.Flags().Changed
	flag, text := e.addressFlag, e.address
	if !given(flag) {
		flag, text = "broker", e.broker
	}
	address, err := forward.ParseAddress(text)
	if err != nil {
		return forward.Endpoint{}, usagef("bad --%s: %w", flag, err)
	}
	hasToken := e.token != "" || e.tokenFile != ""
	for _, sasl := range []string{e.prefix + "sasl", e.prefix + "sasl-user"} {
		switch {
		case !given(sasl):
		case !address.Kafka && !fromEnv(cmd, sasl):
			return forward.Endpoint{}, usagef("--%s is for a kafka:// address", sasl)
		case address.Kafka && !hasToken:
			return forward.Endpoint{}, usagef("--%s needs the password, in --%stoken-file or --%[2]stoken", sasl, e.prefix)
		}
	}

	endpoint := forward.Endpoint{Address: address, Mechanism: e.mechanism, User: e.user}
	if hasToken {
		endpoint.Token, err = e.bearer(cmd)
		if err != nil {
			return forward.Endpoint{}, err
		}
	}
	endpoint.TLS, err = e.tlsConfig()
	return endpoint, err
}
