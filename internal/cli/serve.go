package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
	"github.com/weirmq/weir/internal/buildinfo"
	"github.com/weirmq/weir/internal/cluster"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/units"
)

// off is the address of a listener that is not wanted.
const off = "off"

func init() { register(newServeCommand) }

type serveFlags struct {
	config              embedded.Config // the flags that need no conversion
	autoCreate          bool
	topics              topicFlags
	cluster             clusterFlags
	logLevel, logFormat string

	journalBytes, recordBytes, bufferBytes, partitions, groups, pending, connections, scheduled int64
}

func newServeCommand() *cobra.Command {
	s := new(serveFlags)
	cmd := &cobra.Command{
		Use:     "serve",
		Aliases: []string{"server"},
		Short:   "Run a broker",
		Long: `Run a broker on a data directory, which is made if it is missing.

On SIGTERM or Ctrl-C, the broker finishes the requests in progress and exits 0. If
an fsync fails, the broker stops itself and exits 1.

The topic flags are defaults for new topics. They do not change existing topics.

A node of a cluster remembers its cluster, so the flags for joining are harmless at a
restart. On SIGTERM a leader first hands its leadership over. See weir cluster init.`,
		Example: `  weir serve
  weir serve --data /var/lib/weir --retention 7d
  weir serve --listen :7420 --tls-cert cert.pem --tls-key key.pem --tokens tokens
  weir serve --peer host2:7422 --join host1:7422 --join-key-file join.key`,
		Args: needArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error { return s.run(cmd) },
	}
	f := cmd.Flags()
	f.SortFlags = false
	c := &s.config
	f.StringVar(&c.Dir, "data", "./weir-data", "data `directory`")
	f.StringVar(&c.Listen, "listen", weir.DefaultAddr, "`address` for Weir's clients")
	f.StringVar(&c.Metrics, "metrics", "127.0.0.1:7421", "`address` of /metrics and /healthz, or off")
	f.StringVar(&c.Kafka, "kafka", off, "`address` for Kafka's clients, or off")
	f.StringVar(&c.KafkaAdvertise, "kafka-advertise", "", "`address` that Kafka's clients are told to use, if not the one they dialled")
	f.StringVar(&c.HTTP, "http", off, "`address` for HTTP clients, or off")
	f.StringVar(&c.TLSCert, "tls-cert", "", "PEM certificate `file`, read again when it changes")
	f.StringVar(&c.TLSKey, "tls-key", "", "PEM key `file` of --tls-cert")
	f.StringVar(&c.Tokens, "tokens", "", "require a token from this `file` (see weir token)")
	f.BoolVar(&c.Insecure, "insecure", false, "allow an address other than loopback without both TLS and tokens")
	s.cluster.add(f)
	f.StringVar(&c.Advertise, "advertise", "", "`address` at which Weir's clients reach this node of a cluster, if not --listen")
	f.BoolVar(&s.autoCreate, "auto-create", true, "make a topic when it is first produced to")
	s.topics.add(cmd, true)
	s.addLimitFlags(f)
	s.logLevel, s.logFormat = "info", "text"
	addChoiceFlag(cmd, &s.logLevel, "log-level", "least severe level that is logged", "debug", "info", "warn", "error")
	addChoiceFlag(cmd, &s.logFormat, "log-format", "form of the log on stderr", "text", "json")
	f.VisitAll(func(flag *pflag.Flag) { bindEnv(f, flag.Name) })
	return cmd
}

func (s *serveFlags) addLimitFlags(f *pflag.FlagSet) {
	d, err := limits.Limits{}.WithDefaults()
	cobra.CheckErr(err)
	s.config.MinFree, s.recordBytes = d.MinFree, int64(d.RecordBytes)
	s.partitions, s.groups, s.connections = int64(d.Partitions), int64(d.Groups), int64(d.Connections)
	s.pending = int64(d.Pending)
	s.scheduled, s.config.MaxScheduledBytes = int64(d.Scheduled), d.ScheduledBytes
	f.Var(sizeValue(&s.config.MinFree), "min-free", "refuse new records when the disk has less free space than this")
	s.journalBytes = int64(d.JournalBytes)
	f.Var(sizeValue(&s.journalBytes), "journal-bytes", "size of each of the journal's two files")
	f.Var(sizeValue(&s.recordBytes), "max-record-bytes", "largest record, up to "+units.FormatSize(limits.RecordCeiling))
	f.Var(countValue(&s.partitions), "max-partitions", "most partitions, across all topics")
	f.Var(countValue(&s.groups), "max-groups", "most groups")
	f.Var(countValue(&s.pending), "max-pending", "most unfinished records that one shared group keeps track of")
	f.Var(countValue(&s.scheduled), "max-scheduled", "most scheduled records that may wait, across all topics")
	f.Var(sizeValue(&s.config.MaxScheduledBytes), "max-scheduled-bytes", "largest total size of the waiting scheduled records")
	f.Var(countValue(&s.connections), "max-connections", "most connections, across all listeners")
	f.Var(sizeValue(&s.bufferBytes), "max-buffer-bytes",
		"memory for requests and replies (default "+units.FormatSize(int64(d.BufferBytes))+", or enough for two of the largest requests)")
}

// brokerConfig turns the flags into a Config, in which zero means the default.
func (s *serveFlags) brokerConfig(cmd *cobra.Command) (embedded.Config, error) {
	c := s.config
	if c.Dir == "" || c.Listen == "" {
		return c, usagef("--data and --listen must not be empty")
	}
	if (c.TLSCert == "") != (c.TLSKey == "") {
		return c, usagef("--tls-cert and --tls-key go together")
	}
	for _, addr := range []*string{&c.Metrics, &c.Kafka, &c.HTTP} {
		if *addr == off {
			*addr = ""
		}
	}
	c.NoAutoCreate = !s.autoCreate
	c.MinFree = max(c.MinFree, 1) // --min-free 0 asks for no margin
	for _, limit := range []struct {
		flag  string
		value int64
		field *int
	}{
		{"journal-bytes", s.journalBytes, &c.JournalBytes},
		{"max-record-bytes", s.recordBytes, &c.MaxRecordBytes},
		{"max-partitions", s.partitions, &c.MaxPartitions},
		{"max-groups", s.groups, &c.MaxGroups},
		{"max-pending", s.pending, &c.MaxPending},
		{"max-scheduled", s.scheduled, &c.MaxScheduled},
		{"max-connections", s.connections, &c.MaxConnections},
		{"max-buffer-bytes", s.bufferBytes, &c.MaxBufferBytes},
	} {
		if cmd.Flags().Changed(limit.flag) && (limit.value == 0 || limit.value > math.MaxInt) {
			return c, usagef("--%s cannot be %d", limit.flag, limit.value)
		}
		*limit.field = int(limit.value)
	}
	if c.MaxScheduledBytes == 0 {
		return c, usagef("--max-scheduled-bytes cannot be 0")
	}
	if _, err := (limits.Limits{
		RecordBytes: c.MaxRecordBytes, BufferBytes: c.MaxBufferBytes, Partitions: c.MaxPartitions, Groups: c.MaxGroups,
		Pending: c.MaxPending, Scheduled: c.MaxScheduled, ScheduledBytes: c.MaxScheduledBytes,
	}).WithDefaults(); err != nil {
		return c, usageError{err}
	}
	if err := s.topics.check(cmd); err != nil {
		return c, err
	}
	t := s.topics
	c.Topics = embedded.TopicDefaults{
		Partitions: int(t.partitions), Durability: t.durability, SyncInterval: t.syncInterval, SegmentBytes: t.segmentBytes,
		Retention: t.retention, RetentionBytes: t.retentionBytes, Capacity: t.capacity, WhenFull: t.whenFull, DropFinished: t.dropFinished,
		Compression: t.compression,
	}
	var err error
	c.Logger, err = s.logger(cmd)
	return c, err
}

func (s *serveFlags) logger(cmd *cobra.Command) (*slog.Logger, error) {
	var level slog.Level
	if err := level.UnmarshalText([]byte(s.logLevel)); err != nil {
		return nil, err
	}
	options := &slog.HandlerOptions{Level: level}
	queue := &logQueue{out: cmd.ErrOrStderr()}
	queue.log = slog.New(slog.NewTextHandler(queue, options))
	if s.logFormat == "json" {
		queue.log = slog.New(slog.NewJSONHandler(queue, options))
	}
	cmd.SetErr(queue) // so that not even the last error can block; Main flushes it
	return queue.log, nil
}

func (s *serveFlags) run(cmd *cobra.Command) error {
	config, err := s.brokerConfig(cmd)
	if err != nil {
		return err
	}
	place, err := s.cluster.placeOf(config)
	if err != nil {
		return err
	}
	place.Logger = config.Logger
	behaveAsAService(config.Logger)
	for {
		if err := cluster.Settle(cmd.Context(), place); errors.Is(err, cluster.ErrNoPeer) {
			return usageError{err}
		} else if err != nil {
			return err
		}
		err := serve(cmd.Context(), config)
		if !errors.Is(err, cluster.ErrRetired) || len(place.Join) == 0 || cmd.Context().Err() != nil {
			return err
		}
		pause(cmd.Context(), 100*time.Millisecond) // the node joins again, as a new one
	}
}

// serve runs a broker until ctx ends or the broker stops itself.
func serve(ctx context.Context, config embedded.Config) error {
	log := config.Logger
	b, err := embedded.Start(config)
	if err != nil {
		return err
	}
	log.Info("ready", "listen", b.Addr(), "metrics", cmp.Or(b.MetricsAddr(), off), "kafka", cmp.Or(b.KafkaAddr(), off),
		"http", cmp.Or(b.HTTPAddr(), off), "data", config.Dir, "version", buildinfo.Version())
	notifySystemd(log, daemon.SdNotifyReady)

	outcome := "stopped itself"
	select {
	case <-ctx.Done():
		log.Info("stopping")
		outcome = "did not stop cleanly"
	case <-b.Done():
	}
	notifySystemd(log, daemon.SdNotifyStopping)
	if err := b.Close(); err != nil {
		return fmt.Errorf("the broker %s: %w", outcome, err)
	}
	log.Info("stopped")
	return nil
}

// notifySystemd does nothing unless systemd asked to be told.
func notifySystemd(log *slog.Logger, state string) {
	if _, err := daemon.SdNotify(false, state); err != nil {
		log.Warn("cannot notify systemd", "state", state, "err", err)
	}
}
