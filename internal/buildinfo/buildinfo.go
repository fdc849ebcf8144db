// Package buildinfo says which version of Weir is in this program.
package buildinfo

import "runtime/debug"

const modulePath = "github.com/weirmq/weir"

// Release is the version that the linker stamped into `weir`, or empty. It is set
// only while the program initializes.
var Release string

// Version is Release, or else the version of Weir's module. In a checkout, the go
// command derives the module's version from the tag or the commit.
func Version() string {
	if Release != "" {
		return Release
	}
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "(devel)"
	}
	for _, module := range append(info.Deps, &info.Main) {
		if module.Path == modulePath && module.Version != "" {
			return module.Version
		}
	}
	return "(devel)"
}
