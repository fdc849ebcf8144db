// Command labs makes a student's copy of Weir for one lab, checks the work in
// that copy stage by stage, and grades a copy that has been handed in.
//
//	go run ./labs 3 ../weir-lab3
//	go run ./labs check 3 1
//	go run ./labs grade 3 ../handed-in
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
)

const usage = `usage, from the root of a clone or of a lab's copy:
  go run ./labs NUMBER NEW-DIRECTORY      make a copy in which to do that lab
  go run ./labs check NUMBER [STAGE]      in that copy, run one stage's tests, or every stage's
  go run ./labs grade NUMBER DIRECTORY    in a clone, run the clone's tests on a student's files`

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	status := run(ctx, os.Args[1:])
	stop()
	os.Exit(status)
}

// run carries out one command, and returns the exit status.
func run(ctx context.Context, args []string) int {
	report := log.New(os.Stdout, "", 0)
	var err error
	switch {
	case len(args) == 2 && args[0] == "check":
		err = check(ctx, report, ".", args[1], "")
	case len(args) == 3 && args[0] == "check":
		err = check(ctx, report, ".", args[1], args[2])
	case len(args) == 3 && args[0] == "grade":
		err = grade(ctx, report, ".", args[1], args[2])
	case len(args) == 2 && args[0] != "grade":
		err = start(args[0], args[1])
	default:
		fmt.Fprintln(os.Stderr, usage)
		return 2
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "labs:", err)
		return 1
	}
	return 0
}

func start(number, out string) error {
	l, err := readLab(".", number)
	if err != nil {
		return err
	}
	if err := l.makeStarter(".", out); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "Made %s. There, read %s, and check your work with:\n  go run ./labs check %s\n", out, l.handout, number)
	return nil
}
