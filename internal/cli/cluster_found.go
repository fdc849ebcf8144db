package cli

import (
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/internal/cluster"
)

// The commands that begin a cluster, on a stopped broker's files.

func newClusterInitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Make a data directory the first node of a new cluster",
		Long: `Make a stopped broker's data directory, new or full of data, the only node of a new
cluster, and print the key with which other nodes join it. Keep the key secret.

Then start this node with weir serve, and two more with --peer, --join and --join-key-file.`,
		Example: "  weir cluster init --data /var/lib/weir --peer host1:7422 > join.key",
		Args:    needArgs(),
	}
	runFounding(cmd, func(place cluster.Place) (string, error) {
		if place.Peer == "" {
			return "", usagef("missing --peer, the HOST:PORT at which the other nodes will reach this one")
		}
		return cluster.Init(place)
	})
	return cmd
}

func newClusterRecoverCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "recover",
		Short: "Begin a new cluster from one node, after the majority is lost for good",
		Long: `Make a stopped node the only node of a new cluster, with all that it holds, and print
the new join key. Use it only if a majority of the nodes will never come back.

Whatever the lost nodes had acknowledged without this one is lost. The old cluster's
other nodes are refused: empty their directories, and have them join again.`,
		Example: "  weir cluster recover --data /var/lib/weir --yes > join.key",
		Args:    needArgs(),
	}
	addYesFlag(cmd)
	runFounding(cmd, func(place cluster.Place) (string, error) {
		if err := confirm(cmd, "Leave the old cluster for good, and begin a new one from %s alone?", place.Dir); err != nil {
			return "", err
		}
		return cluster.Recover(place)
	})
	return cmd
}

// runFounding gives cmd the flags that describe a node, and has it print the key that found returns.
func runFounding(cmd *cobra.Command, found func(cluster.Place) (key string, err error)) {
	var place cluster.Place
	f := cmd.Flags()
	f.StringVar(&place.Dir, "data", "./weir-data", "data `directory`")
	addPlaceFlags(f, &place)
	bindEnv(f, "data", "peer", "name")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := checkPlace(place); err != nil {
			return err
		}
		if err := refuseRootInOthersDir(cmd, place.Dir); err != nil {
			return err
		}
		place.Logger = slog.New(noteHandler{cmd: cmd})
		key, err := found(place)
		if err != nil {
			return err
		}
		notef(cmd, "%s is now the only node of a new cluster: start it with 'weir serve'", escape(place.Dir))
		if _, err := fmt.Fprintln(cmd.OutOrStdout(), key); err != nil {
			return fmt.Errorf("could not print the join key, which `weir cluster key` shows once the node runs: %w", err)
		}
		return nil
	}
}
