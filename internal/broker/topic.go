package broker

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
)

// Topic is a named set of partitions. A topic that is made again under the same name has another ID.
type Topic struct {
	ID   uint64
	Name string
	// Damage is set if the topic's settings cannot be read. It then has no
	// partitions, and its files are left alone.
	Damage *commitlog.Damage

	dir     string
	closed  atomic.Bool // its partitions have been closed to delete it
	state   atomic.Pointer[topicState]
	counted int           // its part of the broker's count of partitions; guarded by topicsMu
	turn    atomic.Uint64 // counts ChoosePartition's choices for records with no key

	trimMu    sync.Mutex   // held to enforce retention-bytes
	unchecked atomic.Int64 // bytes produced since retention-bytes was last enforced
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

// Partitions are the topic's present partitions. The caller must not change the slice.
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
func (st *Storage) Topic(name string) (*Topic, error) {
	t, err := st.anyTopic(name)
	if err != nil {
		return nil, err
	}
	return t.Usable()
}

func (st *Storage) anyTopic(name string) (*Topic, error) {
	st.topicsMu.RLock()
	defer st.topicsMu.RUnlock()
	if t := st.byName[name]; t != nil {
		return t, nil
	}
	if err := settings.CheckTopicName(name); err != nil {
		return nil, err
	}
	return nil, errcode.New(errcode.UnknownTopic, "topic %q does not exist", name)
}

// TopicByID finds a topic by its identity. It finds a damaged topic too, so that the caller can
// check a client's right to the topic before it reports the damage.
func (st *Storage) TopicByID(id uint64) (*Topic, error) {
	st.topicsMu.RLock()
	defer st.topicsMu.RUnlock()
	if t := st.byID[id]; t != nil {
		return t, nil
	}
	return nil, errcode.New(errcode.UnknownTopic, "the topic has been deleted, or made again as another")
}

// Topics lists the topics by name, damaged ones too.
func (st *Storage) Topics() []*Topic {
	st.topicsMu.RLock()
	defer st.topicsMu.RUnlock()
	if sorted := st.sorted.Load(); sorted != nil {
		return slices.Clone(*sorted)
	}
	topics := slices.Collect(maps.Values(st.byName))
	sortByName(topics)
	st.sorted.Store(&topics)
	return slices.Clone(topics)
}

func sortByName(topics []*Topic) {
	slices.SortFunc(topics, func(x, y *Topic) int { return cmp.Compare(x.Name, y.Name) })
}

// partitionCount is how many partitions all topics have together.
func (st *Storage) partitionCount() int {
	st.topicsMu.RLock()
	defer st.topicsMu.RUnlock()
	return st.partitions
}

// Changed is closed when a topic is next made, altered or deleted. Get the channel before looking
// at the topics, so that no change is missed.
func (st *Storage) Changed() <-chan struct{} {
	st.topicsMu.RLock()
	defer st.topicsMu.RUnlock()
	return st.changed
}

// announce makes a new topic, or a topic's new state, visible to all callers.
func (st *Storage) announce(t *Topic) {
	st.topicsMu.Lock()
	st.byName[t.Name], st.byID[t.ID] = t, t
	st.partitions += len(t.Partitions()) - t.counted
	t.counted = len(t.Partitions())
	st.signalChanged()
	st.topicsMu.Unlock()
	if b := st.broker.Load(); b != nil {
		b.tellGroups(t.Name, t.Partitions())
	}
}

// withdraw removes a topic from the view of all callers.
func (st *Storage) withdraw(t *Topic) {
	st.topicsMu.Lock()
	delete(st.byName, t.Name)
	delete(st.byID, t.ID)
	st.partitions -= t.counted
	st.signalChanged()
	st.topicsMu.Unlock()
	if b := st.broker.Load(); b != nil {
		b.tellGroups(t.Name, nil)
	}
}

// signalChanged closes and replaces changed. The caller holds topicsMu.
func (st *Storage) signalChanged() {
	st.sorted.Store(nil)
	close(st.changed)
	st.changed = make(chan struct{})
}
