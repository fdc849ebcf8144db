package cli

import (
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/internal/forward"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/settings"
)

// forwardMemory is where the collector starts to work harder, so that the whole process stays under 50 MB.
const forwardMemory = 24 << 20

func init() { register(newForwardCommand) }

type forwardFlags struct {
	config   forward.Config
	from, to *endpointFlags
}

func newForwardCommand() *cobra.Command {
	c := new(forwardFlags)
	cmd := &cobra.Command{
		Use:   "forward TOPIC... -g GROUP --to ADDRESS",
		Short: "Copy topics to another broker, or to and from Kafka",
		Long: `Copy topics to another broker, and keep copying as records arrive.

The forwarder is a member of an ordered group on the source, and commits a record
only once it is on the destination's disk. Keys, values, headers, times and each
partition's order are kept. If either broker is unreachable, the forwarder waits
for it for ever. A lost link never causes a record to be stored twice, and a crash
repeats only the records that were in flight.

An address is HOST:PORT for Weir, or kafka://HOST:PORT,... for Kafka. The usual
connection flags and variables apply only to the source. The destination has its
own flags, which begin with --to.`,
		Example: `  weir forward readings alarms -g uplink --to centre:7420 --prefix site7. --to-tls-ca ca.pem --to-token-file centre.token
  weir forward readings -g lake --to kafka://broker1:9092,broker2:9092
  weir forward orders -g move --from kafka://old:9092 --to 127.0.0.1:7420 -e --move-group billing`,
		Args: needArgs("TOPIC..."),
		RunE: c.run,
	}
	f := cmd.Flags()
	f.StringVarP(&c.config.Group, "group", "g", "", "the `group` on the source that stores the forwarder's progress (required)")
	f.StringVar(&c.config.Prefix, "prefix", "", "put this `text` before each topic's name at the destination")
	f.StringVar(&c.config.DeadLetter, "dead-letter", "", "`topic` on the source for records that the destination can never take")
	f.BoolVarP(&c.config.UntilEnd, "exit", "e", false, "exit once the group has forwarded the records that existed at the start")
	f.StringArrayVar(&c.config.MoveGroups, "move-group", nil, "with -e, put this stopped `group` at the same record on the destination;\nmay be repeated")
	f.StringVar(&c.config.Name, "name", "", "this forwarder's `name` in the group (default: the host and the process id)")
	c.from = addSourceFlags(f)
	c.to = addDestinationFlags(f)
	return cmd
}

func (c *forwardFlags) run(cmd *cobra.Command, topics []string) error {
	config := &c.config
	config.Topics = slices.Compact(slices.Sorted(slices.Values(topics)))
	config.Note = func(text string) { notef(cmd, "weir: %s", escape(text)) }
	if err := c.check(cmd); err != nil {
		return err
	}
	var err error
	config.From, err = c.from.endpoint(cmd)
	if err != nil {
		return err
	}
	config.To, err = c.to.endpoint(cmd)
	if err != nil {
		return err
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(forwardMemory)
	}
	err = forward.Run(cmd.Context(), *config)
	if errors.As(err, new(*tls.CertificateVerificationError)) {
		return fmt.Errorf("%w\nGive the certificate's authority with --tls-ca for the source or --to-tls-ca for the destination, "+
			"dial a name that the certificate has, and check this machine's clock", err)
	}
	return withDestinationFlags(err)
}

// withDestinationFlags corrects a broker's advice, which names the flags of an ordinary client.
func withDestinationFlags(err error) error {
	if err == nil || !strings.HasPrefix(err.Error(), "the destination: ") {
		return err
	}
	advice := strings.NewReplacer("with --tls", "with --to-tls or --to-tls-ca", "with --token or --token-file", "with --to-token or --to-token-file")
	if text := advice.Replace(err.Error()); text != err.Error() {
		return errors.New(text)
	}
	return err
}

func (c *forwardFlags) check(cmd *cobra.Command) error {
	config := &c.config
	given := cmd.Flags().Changed
	switch {
	case !given("group"):
		return usagef("missing -g: the group keeps the forwarder's place on the source")
	case !given("to"):
		return usagef("missing --to: the destination's HOST:PORT, or kafka://HOST:PORT")
	case given("from") && given("broker") && !fromEnv(cmd, "broker"):
		return usagef("give one of --from and --broker, not both")
	case given("move-group") && !config.UntilEnd:
		return usagef("--move-group needs -e")
	case slices.Contains(config.MoveGroups, config.Group):
		return usagef("--move-group cannot name the forwarder's own group")
	case slices.Contains(config.Topics, config.DeadLetter) && given("dead-letter"):
		return usagef("--dead-letter cannot be a topic that is forwarded")
	case given("name") && (config.Name == "" || len(config.Name) > limits.NameBytes):
		return usagef("--name must have from 1 to %d bytes", limits.NameBytes)
	}
	for _, group := range append([]string{config.Group}, config.MoveGroups...) {
		if err := settings.CheckGroupName(group); err != nil {
			return usageError{err}
		}
	}
	for _, topic := range config.Topics {
		if err := settings.CheckTopicName(topic); err != nil {
			return usageError{err}
		}
		if err := settings.CheckTopicName(config.Prefix + topic); err != nil {
			return usagef("--prefix: %w", err)
		}
	}
	return checkTopicFlag(cmd, "dead-letter", config.DeadLetter)
}
