package broker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/ledger"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/settings"
)

// QueueChanges are changes to a shared group's settings in a topic. A nil field leaves its setting as it is.
type QueueChanges struct {
	Attempts   *uint32 // 0: no limit
	Backoff    *Backoff
	DeadLetter *string // empty: none
}

// Backoff is the pause after a record's first failure, and the longest pause that doubling may reach.
type Backoff struct{ First, Most time.Duration }

// Check refuses changes that cannot be made in these topics.
func (c QueueChanges) Check(topics []string) error {
	if b := c.Backoff; b != nil && (b.First < time.Millisecond || b.First > b.Most || b.Most > limits.MaxDelay) {
		return errcode.New(errcode.Invalid, "the backoff is from %v to %v; it must be from 1ms to 10 years, and the first no longer than the most", b.First, b.Most)
	}
	if c.DeadLetter == nil || *c.DeadLetter == "" {
		return nil
	}
	if slices.Contains(topics, *c.DeadLetter) {
		return errcode.New(errcode.Invalid, "topic %q cannot be its own dead-letter topic", *c.DeadLetter)
	}
	return settings.CheckTopicName(*c.DeadLetter)
}

// configure begins a topic if the group has not begun it, and changes the group's settings there.
// It reports whether either step made an entry.
func (s *sharedGroup) configure(t *Topic, beginning []int64, c QueueChanges) (changed bool) {
	before, begun := s.state.Settings(t.ID)
	s.begin(t, beginning)
	after, _ := s.state.Settings(t.ID)
	if c.Attempts != nil {
		after.Attempts = *c.Attempts
	}
	if c.Backoff != nil {
		after.FirstBackoff, after.MaxBackoff = c.Backoff.First.Truncate(time.Millisecond), c.Backoff.Most.Truncate(time.Millisecond)
	}
	if c.DeadLetter != nil && *c.DeadLetter != after.DeadLetter {
		after.DeadLetter = *c.DeadLetter
		s.queues[t.ID].deadLetterProblem, s.queues[t.ID].deadLettersPaused = nil, false
	}
	s.state.Configure(t.ID, after)
	return !begun || after != before
}

// enterShared makes a shared group if need be, and does the I/O that its topics and
// settings need. Then it calls enter under the group's lock, with the offsets at
// which the group is to begin each topic that is new to it.
func (b *Broker) enterShared(ctx context.Context, name string, topics []*Topic, from func(*Topic) settings.Position,
	changes QueueChanges, enter func(s *sharedGroup, beginnings map[uint64][]int64),
) error {
	s, made, unbegun, err := b.reserveShared(name, topics)
	if err != nil {
		return err
	}
	beginnings := map[uint64][]int64{}
	if made { // an ordered member may have left commits on their way to the disk
		err = b.Store(ctx)
	}
	for _, t := range unbegun {
		if err == nil {
			beginnings[t.ID], err = t.resolveAll(ctx, from(t))
		}
	}
	if err == nil && changes.DeadLetter != nil && *changes.DeadLetter != "" {
		_, err = b.findOrCreate(*changes.DeadLetter)
	}

	stillShared := s.whileShared(func() {
		s.joining--
		switch {
		case err != nil:
		case b.running() != nil:
			err = errStopping
		case s.changingKind:
			err = s.changingKindError()
		case !s.state.HasTopics() && b.offsets.HasCommits(name):
			s.dissolve(errStopping) // the group has no workers to tell
			err = s.wrongKind()
		default:
			enter(s, beginnings)
			s.carryOut()
		}
	})
	if !stillShared {
		return s.changingKindError()
	}
	return err
}

// reserveShared keeps a group shared until the caller decrements s.joining. It also reports
// whether the group is new, and which of the topics the group has not begun.
func (b *Broker) reserveShared(name string, topics []*Topic) (s *sharedGroup, made bool, unbegun []*Topic, err error) {
	g := b.lockGroup(name)
	defer g.unlock()
	switch {
	case g.changingKind:
		return nil, false, nil, g.changingKindError()
	case g.shared == nil && g.exists():
		return nil, false, nil, g.wrongKind()
	}
	if err := g.admit(true); err != nil {
		return nil, false, nil, err
	}
	if g.shared == nil {
		g.makeShared(nil)
	}
	s = g.shared
	s.joining++
	unbegun = slices.DeleteFunc(slices.Clone(topics), func(t *Topic) bool { return s.queues[t.ID] != nil })
	return s, !s.state.HasTopics(), unbegun, nil
}

// resolveAll turns a position into an offset in each partition. A position out of range gives the
// nearest offset that exists.
func (t *Topic) resolveAll(ctx context.Context, at settings.Position) ([]int64, error) {
	var offsets []int64
	for _, p := range t.Partitions() {
		offset, err := p.Resolve(ctx, at)
		if err != nil && !errcode.Is(err, errcode.OutOfRange) {
			return nil, err
		}
		offsets = append(offsets, offset)
	}
	return offsets, nil
}

// AlterQueue changes a shared group's settings in a topic. If need be it makes the group, and
// begins the topic at the topic's start. It returns once the change is on the disk.
func (b *Broker) AlterQueue(ctx context.Context, name string, t *Topic, changes QueueChanges) error {
	if err := changes.Check([]string{t.Name}); err != nil {
		return err
	}
	atStart := func(*Topic) settings.Position { return settings.Position{Kind: settings.AtStart} }
	var gone error
	err := b.enterShared(ctx, name, []*Topic{t}, atStart, changes, func(s *sharedGroup, beginnings map[uint64][]int64) {
		gone = s.whileOpen([]*Topic{t}, func() { s.configure(t, beginnings[t.ID], changes) })
	})
	if err != nil || gone != nil {
		return cmp.Or(err, gone)
	}
	return b.SyncQueues(ctx)
}

// whileOpen runs f, which may begin these topics, unless one of the topics has been deleted since
// it was looked up. The group will be told of any later deletion. The caller holds the group's
// lock.
func (s *sharedGroup) whileOpen(topics []*Topic, f func()) error {
	for _, t := range topics {
		s.follow(t.Name)
		defer s.unfollow(t.Name)
		if current, err := s.b.TopicByID(t.ID); err != nil || current != t {
			return errcode.New(errcode.UnknownTopic, "topic %q has just been deleted", t.Name)
		}
	}
	f()
	return nil
}

// SetKind makes a group shared or ordered, if it exists and has no members. The group
// goes on from what it has committed. allow is as for DeleteGroupIf.
//
// The new kind's state is on the disk before the old kind's state is deleted. After a crash in
// between, both logs have the group, and the group counts as shared.
func (b *Broker) SetKind(ctx context.Context, name string, shared bool, allow func(topics []string) error) error {
	g := b.lockGroup(name)
	change, err := g.startChangeOfKind(shared, allow)
	g.unlock()
	switch {
	case !change:
		return err
	case shared:
		return g.becomeShared(ctx)
	}
	return g.becomeOrdered(ctx)
}

func (g *liveGroup) startChangeOfKind(shared bool, allow func(topics []string) error) (change bool, err error) {
	switch {
	case g.changingKind:
		return false, g.changingKindError()
	case !g.exists():
		return false, unknownGroup(g.name)
	}
	if err := cmp.Or(allow(g.topicsRead()), g.b.running()); err != nil || shared == (g.shared != nil) {
		return false, err
	}
	if g.hasMembers() || g.shared != nil && g.shared.state.HasWorkers() {
		return false, errcode.New(errcode.Invalid, "group %q has members, or leases that have not run out: stop them, and then change its kind", g.name)
	}
	g.changingKind = true
	return true, nil
}

func (g *liveGroup) becomeShared(ctx context.Context) error {
	b := g.b
	defer g.endChangeOfKind()
	if err := b.Store(ctx); err != nil { // wait for the group's last commits
		return err
	}
	g.mu.Lock()
	s := g.makeShared(nil)
	for _, t := range b.committedTopics(g.name) {
		_ = s.whileOpen([]*Topic{t}, func() { s.continueFromCommits(t) }) // a topic that is gone has nothing to continue
	}
	s.carryOut()
	g.unlock()
	if err := b.SyncQueues(ctx); err != nil {
		return err
	}
	if err := b.Store(ctx, ledger.Entry{Kind: ledger.EntryDeleteGroup, Group: g.name}); err != nil {
		b.cfg.Logger.Warn("could not drop a shared group's old commits; the next start will", "group", g.name, "error", err)
	}
	b.cfg.Logger.Info("a group is now shared", "group", g.name)
	return nil
}

func (s *sharedGroup) continueFromCommits(t *Topic) {
	s.begin(t, nil)
	for _, p := range t.Partitions() {
		c, ok := s.b.offsets.Committed(s.name, t.ID, p.Index)
		if !ok {
			c.Offset, _ = p.Range()
		}
		s.state.Seek(p.place(c.Offset), c.Missed)
	}
	s.publishAll(t)
}

func (g *liveGroup) becomeOrdered(ctx context.Context) error {
	b := g.b
	if err := b.SyncQueues(ctx); err != nil { // wait for the group's last outcomes
		g.endChangeOfKind()
		return err
	}
	entries := []ledger.Entry{{Kind: ledger.EntryDeleteGroup, Group: g.name}}
	g.mu.Lock()
	s := g.shared // nil if the group's last topic has been deleted meanwhile
	if s != nil {
		entries = append(entries, s.asCommits()...)
	}
	g.unlock()
	err := b.Store(ctx, entries...)
	erased := err == nil && s != nil && s.whileShared(func() { s.erase(errStopping) }) // the group has no workers to tell
	if !erased {
		g.endChangeOfKind()
		return err
	}
	b.cfg.Logger.Info("a group is now ordered", "group", g.name)
	return b.SyncQueues(ctx)
}

// asCommits returns the commits with which an ordered group would go on from this shared group's position.
func (s *sharedGroup) asCommits() (entries []ledger.Entry) {
	for _, id := range s.state.Topics() {
		for _, p := range s.queues[id].topic.Partitions() {
			// Only the dispatcher knows which of the records before the start were finished.
			start, _ := p.Range()
			s.state.Expire(p.place(start))
			at := s.state.Position(id, p.Index)
			entries = append(entries, p.entry(ledger.EntrySnapshot, s.name, ledger.Commit{Offset: max(start, at.Committed), Missed: at.Missed}))
		}
	}
	s.carryOut()
	return entries
}

func (g *liveGroup) endChangeOfKind() {
	g.mu.Lock()
	defer g.unlock()
	g.changingKind = false
}
