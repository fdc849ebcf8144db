// Command platforms type-checks the module in the current directory for each
// platform that is released but on which no test runs. Checking types from
// source is quicker than building for each platform.
package main

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/tools/go/packages"
)

var platforms = []string{"linux/arm64", "linux/arm", "darwin/arm64", "windows/amd64"}

func main() {
	status := 0
	for _, platform := range platforms {
		if err := typeCheck(platform); err != nil {
			fmt.Fprintf(os.Stderr, "%s: %v\n", platform, err)
			status = 1
			continue
		}
		fmt.Printf("%s: ok\n", platform)
	}
	os.Exit(status)
}

func typeCheck(platform string) error {
	goos, goarch, _ := strings.Cut(platform, "/")
	loaded, err := packages.Load(&packages.Config{
		Mode: packages.LoadAllSyntax,
		Env:  append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch),
	}, "./...")
	if err != nil {
		return err
	}
	if len(loaded) == 0 || packages.PrintErrors(loaded) > 0 {
		return fmt.Errorf("%d packages were loaded, with the errors above", len(loaded))
	}
	return nil
}
