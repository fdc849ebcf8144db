package broker

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

// Topic is a named set of partitions. One made again under the same name has another ID.
type Topic struct {
	ID   uint64
	Name string
	// Damage is set if the topic's settings cannot be read. It then has no
	// partitions, and its files are left alone.
	Damage *commitlog.Damage

	dir   string
	state atomic.Pointer[topicState]

	trimMu    sync.Mutex   // held to enforce retention-bytes
	unchecked atomic.Int64 // bytes produced since that was last done
}

// topicState never changes: altering a topic replaces it.
type topicState struct {
	settings   settings.Topic
	partitions []*Partition
}

// Partition is a log, and its place in a topic.
type Partition struct {
	*commitlog.Log
	Topic *Topic
	Index int32
	// What has been produced and fetched since the broker started. A listener
	// counts what it sends.
	RecordsIn, BytesIn, RecordsOut, BytesOut atomic.Int64
}

// Settings are the topic's present settings.
func (t *Topic) Settings() settings.Topic { return t.state.Load().settings }

// Partitions are the topic's present partitions, not to be changed.
func (t *Topic) Partitions() []*Partition { return t.state.Load().partitions }

// Partition finds one partition.
func (t *Topic) Partition(index int32) (*Partition, error) {
	partitions := t.Partitions()
	if index < 0 || int(index) >= len(partitions) {
		return nil, errcode.New(errcode.UnknownPartition, "topic %q has no partition %d: it has 0 to %d", t.Name, index, len(partitions)-1)
	}
	return partitions[index], nil
}

// Usable returns the topic, or its Damage.
func (t *Topic) Usable() (*Topic, error) {
	if t.Damage != nil {
		return nil, *t.Damage
	}
	return t, nil
}

// Topic finds a topic by name.
func (b *Broker) Topic(name string) (*Topic, error) {
	t, err := b.anyTopic(name)
	if err != nil {
		return nil, err
	}
	return t.Usable()
}

func (b *Broker) anyTopic(name string) (*Topic, error) {
	b.topicsMu.RLock()
	defer b.topicsMu.RUnlock()
	if t := b.byName[name]; t != nil {
		return t, nil
	}
	if err := settings.CheckTopicName(name); err != nil {
		return nil, err
	}
	return nil, errcode.New(errcode.UnknownTopic, "topic %q does not exist", name)
}

// TopicByID finds a topic by its identity. It finds a damaged one too, so that
// a client's right to its name can be checked before the damage is told.
func (b *Broker) TopicByID(id uint64) (*Topic, error) {
	b.topicsMu.RLock()
	defer b.topicsMu.RUnlock()
	if t := b.byID[id]; t != nil {
		return t, nil
	}
	return nil, errcode.New(errcode.UnknownTopic, "the topic has been deleted, or made again as another")
}

// Topics lists the topics by name, damaged ones too.
func (b *Broker) Topics() []*Topic {
	b.topicsMu.RLock()
	defer b.topicsMu.RUnlock()
	return slices.SortedFunc(maps.Values(b.byName), func(x, y *Topic) int { return cmp.Compare(x.Name, y.Name) })
}

// Changed is closed when a topic is next made, altered or deleted. Take it
// before looking, so that no change falls in between.
func (b *Broker) Changed() <-chan struct{} {
	b.topicsMu.RLock()
	defer b.topicsMu.RUnlock()
	return b.changed
}

// announce makes a topic, its new state or its absence known to all.
func (b *Broker) announce(t *Topic, exists bool) {
	b.groupsMu.Lock()
	defer b.groupsMu.Unlock()
	b.topicsMu.Lock()
	partitions := 0
	if exists {
		b.byName[t.Name], b.byID[t.ID], partitions = t, t, len(t.Partitions())
	} else {
		delete(b.byName, t.Name)
		delete(b.byID, t.ID)
	}
	close(b.changed)
	b.changed = make(chan struct{})
	b.topicsMu.Unlock()
	for _, g := range b.groups {
		if asked, subscribed := g.topics[t.Name]; subscribed {
			g.topics[t.Name] = min(asked, partitions) // all of a topic made again is new
			g.apply(g.state.SetTopic(now(), t.Name, int32(partitions)))
		}
	}
}

// openTopics opens every topic, and finishes any making or deleting that a crash interrupted.
func (b *Broker) openTopics() error {
	fsys := b.cfg.FS
	entries, err := fsys.List(b.path(TopicsName))
	if err != nil {
		return err
	}
	if err := fsys.SyncDir(b.path(TopicsName)); err != nil {
		return err
	}
	for _, entry := range entries {
		switch id, name, suffix, ok := ParseTopicDir(entry); {
		case !ok:
		case suffix == vfs.TempSuffix, suffix == goneSuffix:
			err = fsys.RemoveAll(b.path(TopicsName, entry))
		case suffix != TopicSuffix:
		case b.byName[name] != nil || b.byID[id] != nil:
			err = fmt.Errorf("%s has the name or identity of another topic: move one of them away", b.path(TopicsName, entry))
		default:
			err = b.loadTopic(b.newTopic(id, name))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *Broker) newTopic(id uint64, name string) *Topic {
	return &Topic{ID: id, Name: name, dir: b.path(TopicsName, TopicDirName(id, name)+TopicSuffix)}
}

// loadTopic opens a topic that was found on the disk, or announces it as damaged.
func (b *Broker) loadTopic(t *Topic) error {
	s, err := ReadSettings(b.cfg.FS, t.dir)
	switch {
	case errors.Is(err, envelope.ErrNewer):
		return fmt.Errorf("topic %q was %w", t.Name, err)
	case err != nil:
		t.Damage = &commitlog.Damage{File: filepath.Join(t.dir, SettingsName), What: fmt.Sprintf("topic %q cannot be used without its settings: %v", t.Name, err)}
		b.cfg.Logger.Error(t.Damage.Error())
		return b.openTopic(t, settings.Topic{})
	}
	if err := vfs.Unsure(b.cfg.FS.SyncDir(t.dir)); err != nil {
		return err
	}
	return b.openTopic(t, s)
}

// openTopic opens and announces a topic whose settings, s, are durable.
func (b *Broker) openTopic(t *Topic, s settings.Topic) error {
	partitions, err := b.openPartitions(t, s, 0)
	if err == nil {
		t.state.Store(&topicState{s, partitions})
		b.announce(t, true)
	}
	return err
}

// openPartitions opens a topic's partitions from first on: all, or none.
func (b *Broker) openPartitions(t *Topic, s settings.Topic, first int) (opened []*Partition, err error) {
	for i := first; i < int(s.Partitions); i++ {
		log, err := b.openLog(filepath.Join(t.dir, strconv.Itoa(i)), s)
		if err != nil {
			return nil, errors.Join(err, closeAll(opened))
		}
		opened = append(opened, &Partition{Log: log, Topic: t, Index: int32(i)})
	}
	return opened, nil
}

// openLog may need room: to replace a lost segment, or where overwriting takes new blocks.
func (b *Broker) openLog(dir string, s settings.Topic) (log *commitlog.Log, err error) {
	err = b.withReserve(func() (err error) {
		log, err = commitlog.Open(b.env, dir, s)
		return err
	})
	return log, err
}

func closeAll(partitions []*Partition) (err error) {
	for _, p := range partitions {
		err = errors.Join(err, p.Close())
	}
	return err
}
