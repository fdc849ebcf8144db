package dispatch

import "errors"

// Why an operator cannot retry or skip a record.
var (
	ErrFinished   = errors.New("it is finished")
	ErrNotTakenUp = errors.New("the group has not reached it")
	ErrNotTried   = errors.New("it has not been tried yet")
	ErrRunning    = errors.New("it is running")
	ErrBeingSent  = errors.New("it is on its way to the dead-letter topic")
)

// Retry makes a waiting or failed job ready now. Its attempts are not forgotten,
// so a failed job gets just one more, unless the limit has been raised.
func (g *Group) Retry(now Time, at Place) error {
	j, err := g.forOperator(at)
	switch {
	case err != nil:
		return err
	case j.State == Fresh:
		return ErrNotTried
	case j.State == Running:
		return ErrRunning
	case j.line == nil:
		g.wait(now, j, 0)
	}
	return nil
}

// Skip finishes a job without running it. If it is running, its lease ends.
func (g *Group) Skip(at Place) error {
	j, err := g.forOperator(at)
	if err != nil {
		return err
	}
	g.revoke(j)
	g.finish(j)
	return nil
}

func (g *Group) forOperator(at Place) (*job, error) {
	j := g.find(at)
	switch {
	case j != nil && j.beingSent:
		return nil, ErrBeingSent
	case j != nil:
		return j, nil
	case g.IsFinished(at):
		return nil, ErrFinished
	}
	return nil, ErrNotTakenUp
}

// Purge finishes all of a partition's records before a place, and counts none as missed.
// Their leases end. A job that is on its way to the dead-letter topic still goes there.
func (g *Group) Purge(before Place) {
	t := g.topics[before.Topic]
	if t == nil {
		return
	}
	p := t.partition(before.Partition)
	for j := p.oldest; j != nil && j.offset < before.Offset; j = j.newer {
		if j.State != finished && !j.beingSent {
			g.revoke(j)
			g.finish(j)
		}
	}
	if p.next < before.Offset {
		g.passOver(p, before.Offset)
	}
}
