package node

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
)

// An entry holds decisions, and never requests: applying it consults no clock or limit. Its first
// byte says what follows. The empty entry with which raft begins a term does nothing.
//
//	'b'  stamped batches, each after: u64 topic, i32 partition, i64 the log's start with that batch
//	'd'  one decision, as JSON
const (
	entryBatches  = 'b'
	entryDecision = 'd'

	batchPrefix = 20
)

var (
	be           = binary.BigEndian
	errMalformed = errors.New("it is malformed")
)

// A decision is any entry but batches. Exactly one field is set.
type decision struct {
	Topic   *topicDecision `json:"topic,omitempty"`
	Deleted *uint64        `json:"deleted,omitempty"` // a topic's identity
	Start   *startDecision `json:"start,omitempty"`
	Member  *Member        `json:"member,omitempty"` // has new addresses for clients
	Secret  string         `json:"secret,omitempty"` // of the new join key
}

// A topicDecision makes a topic, or alters it. An alteration has no name.
type topicDecision struct {
	ID       uint64        `json:"id"`
	Name     string        `json:"name,omitempty"`
	Settings topicSettings `json:"settings"`
}

type startDecision struct {
	Topic     uint64 `json:"topic"`
	Partition int32  `json:"partition"`
	Start     int64  `json:"start"`
}

func (d decision) encode() []byte { return append([]byte{entryDecision}, mustJSON(d)...) }

// isChange reports whether the decision is a broker's, which waits to hear how it was applied.
func (d decision) isChange() bool { return d.Topic != nil || d.Deleted != nil || d.Start != nil }

func decisionOf(change broker.Change) decision {
	switch c := change.(type) {
	case broker.TopicCreated:
		return decision{Topic: &topicDecision{c.ID, c.Name, topicSettings(c.Settings)}}
	case broker.TopicAltered:
		return decision{Topic: &topicDecision{ID: c.ID, Settings: topicSettings(c.Settings)}}
	case broker.TopicDeleted:
		return decision{Deleted: &c.ID}
	case broker.StartMoved:
		return decision{Start: &startDecision{c.Log.Topic, c.Log.Partition, c.Start}}
	}
	panic(fmt.Sprintf("node: a change of type %T has no entry", change))
}

func decodeDecision(data []byte) (d decision, err error) {
	if len(data) == 0 || data[0] != entryDecision {
		return d, errMalformed
	}
	if err := json.Unmarshal(data[1:], &d); err != nil {
		return d, err
	}
	return d, d.check()
}

// check refuses a decision that no leader of this release could have made. To pass over a later
// release's decision would leave this node different from its peers.
func (d decision) check() error {
	switch t := d.Topic; {
	case d == decision{}, t != nil && t.Settings.Partitions < 1:
		return errMalformed
	case t != nil && t.Name != "":
		return settings.CheckTopicName(t.Name)
	}
	return nil
}

// appendBatch adds a stamped copy of b to an entry of batches.
func appendBatch(entry []byte, id commitlog.LogID, b record.Batch, offset, time, start int64) []byte {
	entry = be.AppendUint64(be.AppendUint32(be.AppendUint64(entry, id.Topic), uint32(id.Partition)), uint64(start))
	entry = append(entry, b...)
	record.Batch(entry[len(entry)-len(b):]).Stamp(offset, time)
	return entry
}

func holdsBatches(entry []byte) bool { return len(entry) > 0 && entry[0] == entryBatches }

// eachBatch calls visit with each batch of an entry of batches, once it has checked that batch.
func eachBatch(entry []byte, visit func(id commitlog.LogID, b record.Batch, start int64)) error {
	for rest := entry[1:]; len(rest) > 0; {
		if len(rest) < batchPrefix {
			return errMalformed
		}
		b, after, err := record.Split(rest[batchPrefix:])
		if err != nil {
			return err
		}
		visit(commitlog.LogID{Topic: be.Uint64(rest), Partition: int32(be.Uint32(rest[8:]))}, b, int64(be.Uint64(rest[12:])))
		rest = after
	}
	return nil
}
