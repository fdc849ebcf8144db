package commitlog

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/vfs"
)

// A damaged file of the journal is replayed as far as it can be, and then dropped
// like any other. So that the damage is still known at the next start, it is first
// noted in a small file, which `weir repair` sets aside.
const (
	DamageNoteName  = "damage"
	damageNoteMagic = "WDMG"
)

// A journalLoss is damage in the journal, before its logs have been given their names.
type journalLoss struct {
	file, what string
	// harmed are the logs whose runs are bad, where the frame's table tells.
	harmed []LogID
	// cleared is set where nothing tells which logs were harmed. It has those that appear
	// in a later frame: if one of them lacks a batch, replay finds the hole and names it.
	cleared map[LogID]bool
}

func (loss journalLoss) noteLater(frame Frame) {
	if loss.cleared == nil {
		return
	}
	for run := range frame.Runs() {
		loss.cleared[run.Log] = true
	}
}

// describeLosses adds the losses to the damage that is known already.
func describeLosses(known []Damage, losses []journalLoss, names map[LogID]string) []Damage {
	damage := slices.Clone(known)
	for _, loss := range losses {
		partitions := map[string][]int32{}
		for id, name := range names {
			if slices.Contains(loss.harmed, id) || loss.cleared != nil && !loss.cleared[id] {
				partitions[name] = append(partitions[name], id.Partition)
			}
		}
		d := Damage{File: loss.file, What: loss.what}
		sameLoss := func(other Damage) bool { return other.File == d.File && strings.HasPrefix(other.What, loss.what) }
		if len(damage) >= maxDamage || slices.ContainsFunc(damage, sameLoss) {
			continue
		}
		if len(partitions) > 0 {
			d.What += ", so records may be missing from " + listPartitions(partitions)
		}
		damage = append(damage, d)
	}
	return damage
}

// listPartitions gives, for example, "__offsets, orders (partitions 0 to 3, 7)".
func listPartitions(byTopic map[string][]int32) string {
	var topics []string
	for _, name := range slices.Sorted(maps.Keys(byTopic)) {
		indexes := slices.Sorted(slices.Values(byTopic[name]))
		switch {
		case indexes[0] < 0: // an internal log
			topics = append(topics, name)
		case len(indexes) == 1:
			topics = append(topics, fmt.Sprintf("%s (partition %d)", name, indexes[0]))
		default:
			topics = append(topics, fmt.Sprintf("%s (partitions %s)", name, listRanges(indexes)))
		}
	}
	return strings.Join(topics, ", ")
}

func listRanges(sorted []int32) string {
	var ranges []string
	for len(sorted) > 0 {
		n := 1
		for n < len(sorted) && sorted[n] == sorted[n-1]+1 {
			n++
		}
		if n == 1 {
			ranges = append(ranges, fmt.Sprint(sorted[0]))
		} else {
			ranges = append(ranges, fmt.Sprintf("%d to %d", sorted[0], sorted[n-1]))
		}
		sorted = sorted[n:]
	}
	return strings.Join(ranges, ", ")
}

// notedDamage is one entry of the note. File is relative to the journal's directory.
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
	if err != nil && !errors.Is(err, envelope.ErrDamaged) {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var entries []notedDamage
	if err != nil || json.Unmarshal(data, &entries) != nil {
		return []Damage{{File: path, What: "it told of damage in the journal, and is now bad itself"}}, nil //nolint:nilerr // damage is a finding, not a failure to look
	}
	for _, e := range entries {
		damage = append(damage, Damage{File: filepath.Join(dir, e.File), What: e.What})
	}
	return damage, nil
}

// noteDamage writes the note if it is out of date. Until it reports true, nothing
// may be done to the journal that would hide its damage.
func (j *journal) noteDamage() (bool, error) {
	j.mu.Lock()
	undescribed, unnoted, damage := len(j.losses) > 0, j.unnoted, j.damage
	j.mu.Unlock()
	if undescribed || !unnoted {
		return !undescribed, nil
	}
	var entries []notedDamage
	for _, d := range damage {
		name, err := filepath.Rel(j.dir, d.File)
		if err != nil {
			return false, err
		}
		entries = append(entries, notedDamage{name, d.What})
	}
	data, err := json.Marshal(entries)
	if err != nil {
		return false, err
	}
	err = j.env.inSlot(func() error {
		return vfs.Replace(j.env.FS, filepath.Join(j.dir, DamageNoteName), envelope.Seal(damageNoteMagic, data))
	})
	j.mu.Lock()
	defer j.mu.Unlock()
	j.unnoted = err != nil
	return err == nil, err
}

// ReportDamage logs the damage that was found in the journal, and has Damage list it.
// names has the name of the topic of every log that exists.
func (s *Scheduler) ReportDamage(names map[LogID]string) {
	j := s.journal
	j.mu.Lock()
	known := len(j.damage)
	j.damage, j.losses = describeLosses(j.damage, j.losses, names), nil
	j.unnoted = len(j.damage) > known
	j.mu.Unlock()
	for _, d := range s.Damage() {
		s.env.Logger.Error(d.Error())
	}
}

// Damage lists the journal's damage.
func (s *Scheduler) Damage() []Damage {
	s.journal.mu.Lock()
	defer s.journal.mu.Unlock()
	return slices.Clone(s.journal.damage)
}
