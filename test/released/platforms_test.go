package released

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

// To check types from source takes seconds, where a build for each platform takes a minute.
func TestTheTreeTypeChecksOnEachPlatform(t *testing.T) {
	if testing.Short() {
		t.Skip("-short leaves out other platforms")
	}
	for _, platform := range []string{"linux/arm64", "linux/arm", "darwin/arm64", "windows/amd64"} {
		goos, goarch, _ := strings.Cut(platform, "/")
		loaded, err := packages.Load(&packages.Config{
			Mode: packages.LoadAllSyntax, Dir: "../..",
			Env: append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch),
		}, "./...")
		if check(t, err); len(loaded) == 0 || packages.PrintErrors(loaded) > 0 {
			t.Errorf("%s: %d packages were loaded, with the errors above", platform, len(loaded))
		}
	}
}
