//go:build !unix

package cli

import "github.com/spf13/cobra"

// refuseRootInOthersDir has nothing to refuse where files inherit their directory's rights.
func refuseRootInOthersDir(*cobra.Command, string) error { return nil }
