package system

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime/pprof"
)

// childVariable tells a copy of this program to be a server or a consumer.
const childVariable = "WEIR_EVAL_CHILD"

// RunChild plays this process's part and exits, if it was started as a child. It comes first in main.
func RunChild() {
	part := map[string]func([]string) error{
		"floor":     serveFloor,
		"weir":      serveWeir,
		"weir-node": serveWeirNode,
		"consumer":  consume,
	}[os.Getenv(childVariable)]
	if part == nil {
		return
	}
	if err := part(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func self(part string, args ...string) ([]*exec.Cmd, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(program, args...)
	cmd.Env = append(os.Environ(), childVariable+"="+part)
	return one(cmd), nil
}

// Profile writes a CPU profile of this process while do runs.
func Profile(path string, do func() error) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	if err = pprof.StartCPUProfile(file); err == nil {
		err = do()
		pprof.StopCPUProfile()
	}
	return errors.Join(err, file.Close())
}
