package commitlog

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A damaged file of the journal is replayed as far as it can be, and then dropped
// like any other, once its damage is noted (damage_note.go).

// A journalLoss is damage in the journal. It identifies logs by id, because their names are not known yet.
type journalLoss struct {
	file, what string
	// harmed are the logs whose runs are bad, where the frame's table tells.
	harmed []LogID
	// cleared is set when nothing tells which logs were harmed. It lists the logs that appear in
	// a later frame. If such a log lacks a batch, replay finds the hole and reports it.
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
			d.What += mayBeMissingWhat + listPartitions(partitions)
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

// noteDamage writes the note if it is out of date. Until it reports true, nothing
// may be done to the journal that would hide its damage.
func (j *journal) noteDamage() (bool, error) {
	j.mu.Lock()
	undescribed, unnoted, damage := len(j.losses) > 0, j.unnoted, j.damage
	j.mu.Unlock()
	if undescribed || !unnoted {
		return !undescribed, nil
	}
	err := writeDamageNote(j.env, j.dir, damage)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.unnoted = err != nil
	return err == nil, err
}

// ReportDamage logs the damage that was found in the journal, and adds it to the list that Damage
// returns. names has the name of the topic of every log that exists.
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
	return slices.Concat(s.journal.damage, s.journal.misplaced)
}
