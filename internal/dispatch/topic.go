package dispatch

import "time"

// Settings are a group's rules for the failed records of one topic.
type Settings struct {
	Attempts     uint32 // 0: no limit
	FirstBackoff time.Duration
	MaxBackoff   time.Duration
	DeadLetter   string // a topic's name, or empty
}

// DefaultSettings are those of a group that has been given none.
var DefaultSettings = Settings{FirstBackoff: time.Second, MaxBackoff: 10 * time.Minute}

// A topic is a group's queue in one topic.
type topic struct {
	id         TopicID
	settings   Settings
	partitions []*partition // by index; added as they are first needed
	counts     Counts

	// The jobs that are ready. A job that finishes while it is in a line stays
	// there, and is dropped when it reaches the front.
	resumed     readyLine // given back, or next for their key; these go first
	fresh       readyLine // never leased
	retries     readyLine // their backoff is over
	solo        readyLine // they need a worker to themselves
	retriedLast bool      // retries take turns with the others, so that no line starves

	deadLetters line[*job] // failed jobs that are to go to the dead-letter topic

	workers    []*worker     // those that take new leases
	asking     line[*worker] // the workers that may have asked for a delivery
	slots      int           // deliveries that the workers can run at once
	capacity   int           // records that they can run at once
	draining   *worker       // gets nothing new, so that it will be free for a solo job
	toBeServed bool          // it is in the group's toServe
}

// Counts are a topic's jobs by state, and its totals since the group was loaded.
type Counts struct {
	Running, Waiting, Failed int
	HeldByKey                int // fresh jobs behind an older one with the same key
	Failures, DeadLetters    int64
}

// Begin adds a topic to the group, with the default settings, unless the group
// has it. Its partitions begin at these offsets, and any others at 0.
func (g *Group) Begin(id TopicID, offsets []int64) {
	if g.topics[id] != nil {
		return
	}
	t := &topic{id: id}
	g.topics[id] = t
	g.Configure(id, DefaultSettings)
	for index, offset := range offsets {
		g.Seek(Place{id, int32(index), offset}, 0)
	}
}

// Settings returns the group's settings in a topic, or false if it has not begun the topic.
func (g *Group) Settings(id TopicID) (Settings, bool) {
	if t := g.topics[id]; t != nil {
		return t.settings, true
	}
	return Settings{}, false
}

// Configure changes the settings in a topic that the group has begun. They apply from each job's next outcome on.
func (g *Group) Configure(id TopicID, s Settings) {
	t := g.topics[id]
	if t.settings == s {
		return
	}
	renamed := t.settings.DeadLetter != s.DeadLetter
	t.settings = s
	g.log(Entry{Kind: EntrySettings, Place: Place{Topic: id}, Settings: s})
	if renamed {
		t.listDeadLetters()
	}
}

// Seek moves the group to a place in a topic that it has begun, and adds missed to the
// partition's count of missed records. The partition's jobs are forgotten, and their leases end.
func (g *Group) Seek(to Place, missed int64) {
	t := g.topics[to.Topic]
	old := t.partition(to.Partition)
	g.discard(old)
	p := &partition{topic: t, index: to.Partition, next: to.Offset, logged: to.Offset, missed: old.missed + missed}
	t.partitions[to.Partition] = p
	g.log(p.position(EntrySeek))
}

// Drop forgets a topic that is gone. It needs no entry, since the entries of a
// topic that does not exist are ignored.
func (g *Group) Drop(id TopicID) {
	t := g.topics[id]
	if t == nil {
		return
	}
	for _, p := range t.partitions {
		g.discard(p)
	}
	g.stopDraining(t)
	for len(t.workers) > 0 {
		g.unsubscribe(t.workers[0], t)
	}
	delete(g.topics, id)
}

// partition returns the partition with this index. A partition that is new to the group holds
// only records that are newer than the group, so it begins at 0.
func (t *topic) partition(index int32) *partition {
	for i := int32(len(t.partitions)); i <= index; i++ {
		t.partitions = append(t.partitions, &partition{topic: t, index: i})
	}
	return t.partitions[index]
}

// existingPartition returns the partition with an index that a client has given, or nil if the
// group has no such partition.
func (g *Group) existingPartition(id TopicID, index int32) *partition {
	t := g.topics[id]
	if t == nil || index < 0 || int(index) >= len(t.partitions) {
		return nil
	}
	return t.partitions[index]
}

// ready counts the jobs that any worker could be given now.
func (t *topic) ready() int { return t.resumed.count + t.fresh.count + t.retries.count }

// nextLine is the line whose turn it is. Some job must be ready.
func (t *topic) nextLine() *readyLine {
	switch {
	case t.retries.count > 0 && (!t.retriedLast || t.retries.count == t.ready()):
		return &t.retries
	case t.resumed.count > 0:
		return &t.resumed
	}
	return &t.fresh
}

// mayServe makes the next Decide try to serve a topic.
func (g *Group) mayServe(t *topic) {
	if !t.toBeServed {
		t.toBeServed = true
		g.toServe.push(t)
	}
}
