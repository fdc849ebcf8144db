package commitlog

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/vfs"
)

// Some damage leaves no trace once the broker has gone on: a damaged file of the journal is
// dropped, and a partition that is gone is made again. So the broker first notes such damage in a
// small file in the same directory, which every later start reads. `weir repair` removes the
// note.
const (
	DamageNoteName  = "damage"
	damageNoteMagic = "WDMG"
)

// notedDamage is one entry of the note. File is relative to the note's directory.
type notedDamage struct {
	File string `json:"file"`
	What string `json:"what"`
}

// readDamageNote returns the damage that earlier starts have noted.
func readDamageNote(fsys vfs.FS, dir string) (damage []Damage, err error) {
	path := filepath.Join(dir, DamageNoteName)
	data, err := vfs.ReadFile(fsys, path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err == nil {
		data, err = envelope.Open(damageNoteMagic, data)
	}
	if err != nil && !errors.Is(err, envelope.ErrDamaged) && !errors.Is(err, vfs.ErrUnreadable) {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var entries []notedDamage
	if err != nil || json.Unmarshal(data, &entries) != nil {
		return []Damage{{File: path, What: "it told of damage, and is now bad itself"}}, nil //nolint:nilerr // damage is a finding, not a failure to look
	}
	for _, e := range entries {
		damage = append(damage, Damage{File: filepath.Join(dir, e.File), What: e.What})
	}
	return damage, nil
}

// writeDamageNote durably replaces the note.
func writeDamageNote(env *Env, dir string, damage []Damage) error {
	var entries []notedDamage
	for _, d := range damage {
		name, err := filepath.Rel(dir, d.File)
		if err != nil {
			return err
		}
		entries = append(entries, notedDamage{name, d.What})
	}
	data, err := json.Marshal(entries)
	if err != nil {
		return err
	}
	return env.inSlot(func() error {
		return vfs.Replace(env.FS, filepath.Join(dir, DamageNoteName), envelope.Seal(damageNoteMagic, data))
	})
}

// noteUnsizedDamage notes any loss of unknown size, and must be called before recovery changes a
// partition's files. Other damage needs no note, since it leaves a hole in the offsets that any
// later reading finds again.
func (l *Log) noteUnsizedDamage(findings []Finding) error {
	if !slices.ContainsFunc(findings, func(f Finding) bool { return f.Unsized && f.Kind != Noted }) {
		return nil
	}
	var unsized []Damage
	for _, f := range findings {
		if f.Unsized {
			unsized = append(unsized, f.Damage)
		}
	}
	return writeDamageNote(l.env, l.dir, unsized)
}
