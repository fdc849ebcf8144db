//go:build !linux

package proc

import "os/exec"

func tieToParent(*exec.Cmd) {}
