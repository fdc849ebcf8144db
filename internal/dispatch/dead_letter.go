package dispatch

// A failed job goes to the dead-letter topic in two steps. The caller takes it
// with DeadLetters, appends it, and reports back. The job is finished only once
// the dead letter is on the disk, so a crash can repeat a letter and cannot lose one.

// DeadLetter is a failed job that is to be appended to the dead-letter topic.
type DeadLetter struct {
	Place
	Attempts uint32
	Error    string
}

func (t *topic) listDeadLetter(j *job) {
	if t.settings.DeadLetter != "" && !j.listed && !j.beingSent {
		j.listed = true
		t.deadLetters.push(j)
	}
}

// listDeadLetters makes the list anew, after the dead-letter topic has been named or changed.
func (t *topic) listDeadLetters() {
	for t.deadLetters.len() > 0 {
		t.deadLetters.pop().listed = false
	}
	for _, p := range t.partitions {
		for j := p.oldest; j != nil; j = j.newer {
			if j.State == Failed {
				t.listDeadLetter(j)
			}
		}
	}
}

// HasDeadLetters reports whether DeadLetters may have any for a topic.
func (g *Group) HasDeadLetters(id TopicID) bool {
	t := g.topics[id]
	return t != nil && t.deadLetters.len() > 0
}

// DeadLetters takes a topic's failed jobs: no more than most, and no more bytes than a delivery
// may have. The caller reports each job back with Sent, NotSent or Vanished.
func (g *Group) DeadLetters(id TopicID, most int) (letters []DeadLetter) {
	for bytes := 0; g.HasDeadLetters(id) && len(letters) < most && bytes < g.cfg.DeliveryBytes; {
		j := g.topics[id].deadLetters.pop()
		j.listed = false
		if j.State == Failed { // the job has not been retried or skipped since it was listed
			j.beingSent = true
			bytes += int(j.Size)
			letters = append(letters, DeadLetter{j.place(), j.Attempts, j.Error})
		}
	}
	return letters
}

// Sent finishes a job whose dead letter is on the disk.
func (g *Group) Sent(at Place) {
	if j := g.takeBack(at); j != nil {
		j.partition.topic.counts.DeadLetters++
		g.finish(j)
	}
}

// NotSent leaves a job failed, for a later call of DeadLetters.
func (g *Group) NotSent(at Place) {
	if j := g.takeBack(at); j != nil {
		g.place(j)
	}
}

// Vanished counts a failed job as missed, because its record is gone.
func (g *Group) Vanished(at Place) {
	if j := g.takeBack(at); j != nil {
		g.miss(j)
	}
}

// takeBack returns the job that was being sent, or nil if a seek has discarded it.
func (g *Group) takeBack(at Place) *job {
	j := g.find(at)
	if j == nil || !j.beingSent {
		return nil
	}
	j.beingSent = false
	return j
}
