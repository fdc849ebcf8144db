//go:build !unix

package access

import "os"

// On Windows a new file takes its directory's access list, and a directory
// cannot be synced.

func inheritOwner(*os.File, string) error { return nil }

func syncDir(string) error { return nil }
