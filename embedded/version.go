package embedded

import (
	"runtime/debug"
)

const modulePath = "github.com/weirmq/weir"

// moduleVersion is the version of Weir that this program was built with.
func moduleVersion() string {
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
