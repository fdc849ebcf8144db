// Command weir runs a Weir broker and talks to one.
package main

import (
	"os"

	"github.com/weirmq/weir/internal/cli"
)

func main() {
	os.Exit(cli.Main())
}
