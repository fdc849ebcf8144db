package broker

import (
	"cmp"
	"context"
	"math/rand/v2"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/ledger"
	"github.com/weirmq/weir/internal/settings"
)

// EnsureTopic finds a topic for a producer, and makes it if the broker allows that.
func (b *Broker) EnsureTopic(name string) (*Topic, error) {
	t, err := b.Topic(name)
	if !errcode.Is(err, errcode.UnknownTopic) {
		return t, err
	}
	if !b.cfg.AutoCreate {
		return nil, errcode.New(errcode.UnknownTopic, "topic %q does not exist, and this broker makes none by itself: run `weir topic create %s`", name, name)
	}
	return b.findOrCreate(name)
}

// AutoCreates reports whether EnsureTopic makes a missing topic.
func (b *Broker) AutoCreates() bool { return b.cfg.AutoCreate }

// findOrCreate finds a topic, or makes it with the broker's defaults.
func (b *Broker) findOrCreate(name string) (*Topic, error) {
	t, err := b.Topic(name)
	if errcode.Is(err, errcode.UnknownTopic) {
		t, err = b.CreateTopic(name)
	}
	if errcode.Is(err, errcode.TopicExists) { // another caller was quicker
		return b.Topic(name)
	}
	return t, err
}

// CreateTopic makes a topic with the broker's defaults and these changes to them.
func (b *Broker) CreateTopic(name string, changes ...settings.Value) (*Topic, error) {
	b.adminMu.Lock()
	defer b.adminMu.Unlock()
	c, err := b.decideCreate(name, changes)
	if err != nil {
		return nil, err
	}
	if err := b.apply(c); err != nil {
		return nil, b.diskError(err)
	}
	b.cfg.Logger.Info("made a topic", "topic", name, "partitions", c.Settings.Partitions, "durability", settings.DurabilityNames[c.Settings.Durability])
	return b.TopicByID(c.ID)
}

// CheckCreateTopic returns the error with which CreateTopic would refuse, and makes nothing.
func (b *Broker) CheckCreateTopic(name string, changes ...settings.Value) error {
	b.adminMu.Lock()
	defer b.adminMu.Unlock()
	_, err := b.decideCreate(name, changes)
	return err
}

func (b *Broker) decideCreate(name string, changes []settings.Value) (TopicCreated, error) {
	switch _, err := b.anyTopic(name); {
	case err == nil:
		return TopicCreated{}, errcode.New(errcode.TopicExists, "topic %q already exists", name)
	case !errcode.Is(err, errcode.UnknownTopic):
		return TopicCreated{}, err
	}
	s, err := b.defaults.With(changes...)
	if err != nil {
		return TopicCreated{}, err
	}
	if err := b.roomFor(s.Partitions); err != nil {
		return TopicCreated{}, err
	}
	return TopicCreated{ID: rand.Uint64(), Name: name, Settings: s}, nil
}

// AlterTopic changes a running topic's settings.
func (b *Broker) AlterTopic(name string, changes ...settings.Value) (*Topic, error) {
	b.adminMu.Lock()
	defer b.adminMu.Unlock()
	t, err := b.Topic(name)
	if err != nil {
		return nil, err
	}
	return b.alter(t, changes)
}

// ReviseTopic is AlterTopic for changes that depend on the present settings. No other change
// comes between revise and the storing of its result. A dry run checks the result, and stores
// nothing.
func (b *Broker) ReviseTopic(name string, dryRun bool, revise func(settings.Topic) (settings.Topic, error)) error {
	b.adminMu.Lock()
	defer b.adminMu.Unlock()
	t, err := b.Topic(name)
	if err != nil {
		return err
	}
	revised, err := revise(t.Settings())
	if err != nil {
		return err
	}
	changes := revised.ChangesFrom(t.Settings())
	if dryRun || len(changes) == 0 {
		_, err = b.decideAlter(t, changes)
		return err
	}
	_, err = b.alter(t, changes)
	return err
}

// alter applies changes to a topic's settings. The caller holds adminMu.
func (b *Broker) alter(t *Topic, changes []settings.Value) (*Topic, error) {
	c, err := b.decideAlter(t, changes)
	if err != nil {
		return nil, err
	}
	if err := b.beginNewPartitions(t, c.Settings.Partitions); err != nil {
		return nil, err
	}
	if err := b.apply(c); err != nil {
		return nil, b.diskError(err)
	}
	for _, p := range t.Partitions() { // retain no longer looks at a ring whose capacity has been lifted
		b.warnRetention(t, p.Prune())
	}
	b.retain(t)
	b.cfg.Logger.Info("altered a topic", "topic", t.Name, "changes", changes)
	return t, nil
}

// beginNewPartitions commits offset 0 in each partition that a topic is about to gain, for every
// ordered group that has commits in the topic. A Kafka client that found no commit would begin at
// the end, and skip records.
func (b *Broker) beginNewPartitions(t *Topic, count int64) error {
	first := int64(len(t.Partitions()))
	if count == first || !b.offsets.HasReaders(t.ID) {
		return nil
	}
	return b.Store(context.Background(), ledger.Entry{Kind: ledger.EntryGrown, Topic: t.ID, Partition: int32(first), Commit: ledger.Commit{Offset: count}})
}

func (b *Broker) decideAlter(t *Topic, changes []settings.Value) (TopicAltered, error) {
	if t.closed.Load() {
		return TopicAltered{}, errTopicClosed
	}
	old := t.Settings()
	s, err := old.With(changes...)
	if err != nil {
		return TopicAltered{}, err
	}
	if s.Partitions < old.Partitions {
		return TopicAltered{}, errcode.New(errcode.Invalid, "topic %q has %d partitions, and that number can only grow", t.Name, old.Partitions)
	}
	if err := b.roomFor(s.Partitions - old.Partitions); err != nil {
		return TopicAltered{}, err
	}
	return TopicAltered{ID: t.ID, Settings: s}, nil
}

// DeleteTopic removes a topic, its records and every group's offsets in it.
func (b *Broker) DeleteTopic(name string) error {
	b.adminMu.Lock()
	defer b.adminMu.Unlock()
	t, c, err := b.decideDelete(name)
	if err != nil {
		return err
	}
	if err := b.apply(c); err != nil {
		return b.diskError(err)
	}
	b.dropCommits(t)
	b.dropTopicFromQueues(t)
	b.scheduled.DropTopic(t.ID)
	b.cfg.Logger.Info("deleted a topic", "topic", name)
	return nil
}

func (b *Broker) decideDelete(name string) (*Topic, TopicDeleted, error) {
	t, err := b.anyTopic(name)
	if err != nil {
		return nil, TopicDeleted{}, err
	}
	return t, TopicDeleted{ID: t.ID}, cmp.Or(b.running(), b.inOwnDirectory())
}

// roomFor returns an error unless that many more partitions may be made.
func (b *Broker) roomFor(more int64) error {
	if err := b.running(); err != nil || more == 0 {
		return err
	}
	total := more + int64(b.partitionCount())
	if total > int64(b.cfg.Limits.Partitions) {
		return errcode.New(errcode.Limit, "that would make %d partitions, and the broker's max-partitions is %d", total, b.cfg.Limits.Partitions)
	}
	return cmp.Or(b.measureSpace(), b.measureFollowers())
}
