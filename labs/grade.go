package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
)

// grade runs every stage of a lab on a student's work. It takes only the lab's
// files from handedIn. The tests and all else come from the clone at root.
func grade(ctx context.Context, out *log.Logger, root, number, handedIn string) error {
	l, err := readLab(root, number)
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "weir-lab-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	fresh := filepath.Join(scratch, "copy")
	if err := l.makeStarter(root, fresh); err != nil {
		return err
	}
	if err := l.copyWork(handedIn, fresh); err != nil {
		return err
	}
	stagesPassed := 0
	for stage := 1; stage <= l.stages(); stage++ {
		passed, err := l.checkStage(ctx, out, newTester(fresh, scratch), stage)
		if err != nil {
			return err
		}
		if passed {
			stagesPassed++
		}
	}
	out.Printf("Lab %s: %d of %d stages passed", number, stagesPassed, l.stages())
	if stagesPassed < l.stages() {
		return fmt.Errorf("%s does not pass every stage", handedIn)
	}
	return nil
}

// copyWork copies the lab's files. It follows no link that leads out of from.
func (l lab) copyWork(from, to string) error {
	work, err := os.OpenRoot(from)
	if err != nil {
		return err
	}
	defer func() { _ = work.Close() }()
	for _, name := range l.files() {
		data, err := work.ReadFile(name)
		if err != nil {
			return fmt.Errorf("%s must hold the files that %s lists: %w", from, l.handout, err)
		}
		if err := writeFile(filepath.Join(to, name), data); err != nil {
			return err
		}
	}
	return nil
}
