package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"runtime"

	"github.com/gofrs/flock"
)

const (
	ledgerFile = "ledger.jsonl"
	emailFile  = "emails.jsonl"
)

// An entry is a line of the ledger.
type entry struct {
	order
	Refused bool `json:"refused,omitempty"` // the order had been charged before
}

// A ledger is a file that all billing workers share. It stands in for a table
// with a unique key on the order's id.
type ledger struct {
	path    string
	lock    *flock.Flock
	read    int64 // how much of the file charged covers
	charged map[int]bool
}

func newLedger(dir string) *ledger {
	path := filepath.Join(dir, ledgerFile)
	return &ledger{path: path, lock: flock.New(path + ".lock"), charged: map[int]bool{}}
}

// charge enters the orders that are new, durably. The check and the write are
// one step, under the lock: that is what makes a second delivery harmless.
func (l *ledger) charge(orders []order) (err error) {
	if err := l.lock.Lock(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.lock.Unlock()) }()
	f, err := os.OpenFile(l.path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	if l.read == 0 { // the file may be new, and its name is only as durable as its directory
		if err := syncDir(filepath.Dir(l.path)); err != nil {
			return err
		}
	}
	if err := l.catchUp(f); err != nil {
		return err
	}

	var lines bytes.Buffer
	now := map[int]bool{}
	for _, o := range orders {
		if err := json.NewEncoder(&lines).Encode(entry{o, l.charged[o.ID] || now[o.ID]}); err != nil {
			return err
		}
		now[o.ID] = true
	}
	if _, err := f.WriteAt(lines.Bytes(), l.read); err != nil {
		return err
	}
	return f.Sync()
}

func syncDir(path string) error {
	if runtime.GOOS == "windows" { // where os.Open gives a directory that cannot be flushed
		return nil
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// catchUp reads what has been entered since the last charge, and cuts off any
// half line that a crash has left.
func (l *ledger) catchUp(f *os.File) error {
	news, err := io.ReadAll(io.NewSectionReader(f, l.read, math.MaxInt64-l.read))
	if err != nil {
		return err
	}
	whole := news[:bytes.LastIndexByte(news, '\n')+1]
	entries, err := parseEntries(whole)
	if err != nil {
		return err
	}
	for _, e := range entries {
		l.charged[e.ID] = true
	}
	l.read += int64(len(whole))
	if len(whole) < len(news) {
		return f.Truncate(l.read)
	}
	return nil
}

func parseEntries(lines []byte) ([]entry, error) {
	var entries []entry
	for line := range bytes.Lines(lines) {
		var e entry
		if err := json.Unmarshal(line, &e); err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	return entries, nil
}
