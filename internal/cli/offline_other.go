//go:build !unix

package cli

// refuseRootInOthersDir has nothing to refuse where files inherit their directory's rights.
func refuseRootInOthersDir(string) error { return nil }
