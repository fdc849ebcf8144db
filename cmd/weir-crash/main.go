// Command weir-crash crashes Weir on purpose and checks that it kept its promises.
package main

import (
	"os"

	"github.com/weirmq/weir/internal/crash"
)

func main() { os.Exit(crash.Main(os.Args[1:], os.Stdout, os.Stderr)) }
