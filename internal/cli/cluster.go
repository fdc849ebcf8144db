package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir"
	core "github.com/weirmq/weir/internal/client"
)

func init() { register(newClusterCommand) }

// newClusterCommand has no connection flags, since some of its subcommands work on a stopped node's files.
func newClusterCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "cluster",
		Short:   "Start, inspect and change a cluster",
		Example: "  weir cluster status -b host1:7420,host2:7420,host3:7420\n  weir cluster handover\n  weir cluster remove host3:7422",
	}
	cmd.AddCommand(
		newClusterInitCommand(),
		newClusterRecoverCommand(),
		newClusterStatusCommand(),
		newClusterRemoveCommand(),
		newClusterHandoverCommand(),
		newClusterVerifyCommand(),
		newClusterKeyCommand(),
	)
	return cmd
}

// runOnCluster gives cmd the connection flags, and has it run work on a client.
func runOnCluster(cmd *cobra.Command, work func(client *core.Client, args []string) error) {
	conn := addConnectionFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return conn.with(cmd, func(client *weir.Client) error { return work(core.Of(client), args) })
	}
}

func newClusterRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove NAME",
		Short: "Take a node out of the cluster for good",
		Long: `Take a node out of the cluster for good. NAME is as weir cluster status shows it.
If the node is the leader, it first hands the leadership over.`,
		Example: "  weir cluster remove host3:7422",
		Args:    needArgs("NAME"),
	}
	addYesFlag(cmd)
	runOnCluster(cmd, func(client *core.Client, args []string) error {
		if err := confirm(cmd, "Remove node %q from the cluster for good?", args[0]); err != nil {
			return err
		}
		if err := client.RemoveNode(cmd.Context(), args[0]); err != nil {
			return err
		}
		notef(cmd, "removed node %q", args[0])
		return nil
	})
	return cmd
}

func newClusterHandoverCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "handover [NAME]",
		Short: "Pass the leadership to another node",
		Long: `Pass the leadership to the named node, or with no name to one that the leader
chooses. The command waits until the new leader serves, for up to --timeout.`,
		Example: "  weir cluster handover\n  weir cluster handover host2:7422",
		Args:    needArgs("[NAME]"),
	}
	runOnCluster(cmd, func(client *core.Client, args []string) error {
		name := ""
		if len(args) > 0 {
			name = args[0]
		}
		leader, err := client.Handover(cmd.Context(), name)
		if err != nil {
			return err
		}
		notef(cmd, "node %q is the leader", leader)
		return nil
	})
	return cmd
}

func newClusterKeyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "key",
		Short: "Print or rotate the key that a new node needs to join",
		Long: `Print the key that a new node needs to join. Keep it secret: a node that joins
gets a copy of every record.

With --rotate, the old key stops working. Nodes that have joined are not affected.`,
		Example: "  weir cluster key > join.key\n  weir cluster key --rotate > join.key",
		Args:    needArgs(),
	}
	rotate := cmd.Flags().Bool("rotate", false, "replace the key, and print the new one")
	runOnCluster(cmd, func(client *core.Client, _ []string) error {
		key, err := client.JoinKey(cmd.Context(), *rotate)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), escape(key))
		return err
	})
	return cmd
}
