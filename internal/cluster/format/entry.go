// Package format is what a node's journal holds: entries, and the manifests that they add up to.
// It knows nothing of Raft, so the offline tools can read a journal too. docs/storage.md has examples.
package format

import (
	"encoding/binary"
	"encoding/json"
	"errors"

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
	KindBatches  = 'b'
	kindDecision = 'd'

	BatchPrefix = 20
)

var be = binary.BigEndian

// ErrMalformed refuses what no node could have written.
var ErrMalformed = errors.New("an item of the journal is malformed")

// A Decision is any entry but batches. Exactly one field is set.
type Decision struct {
	Topic   *TopicDecision `json:"topic,omitempty"`
	Deleted *uint64        `json:"deleted,omitempty"` // a topic's identity
	Start   *StartDecision `json:"start,omitempty"`
	Member  *Member        `json:"member,omitempty"` // has new addresses for clients
	Secret  string         `json:"secret,omitempty"` // of the new join key
}

// A TopicDecision makes a topic, or alters it. An alteration has no name.
type TopicDecision struct {
	ID       uint64   `json:"id"`
	Name     string   `json:"name,omitempty"`
	Settings Settings `json:"settings"`
}

// A StartDecision drops a log's records before Start.
type StartDecision struct {
	Topic     uint64 `json:"topic"`
	Partition int32  `json:"partition"`
	Start     int64  `json:"start"`
}

// Encode makes the decision's entry.
func (d Decision) Encode() []byte { return append([]byte{kindDecision}, MustJSON(d)...) }

// IsChange reports whether the decision is a broker's, which waits to hear how it was applied.
func (d Decision) IsChange() bool { return d.Topic != nil || d.Deleted != nil || d.Start != nil }

// DecodeDecision sets no field for an entry that is empty, or holds batches.
func DecodeDecision(data []byte) (d Decision, err error) {
	if len(data) == 0 || HoldsBatches(data) {
		return d, nil
	}
	if data[0] != kindDecision {
		return d, ErrMalformed
	}
	if err := json.Unmarshal(data[1:], &d); err != nil {
		return d, err
	}
	return d, d.check()
}

// check refuses a decision that no leader of this release could have made. To pass over a later
// release's decision would leave this node different from its peers.
func (d Decision) check() error {
	switch t := d.Topic; {
	case d == Decision{}, t != nil && t.Settings.Partitions < 1:
		return ErrMalformed
	case t != nil && t.Name != "":
		return settings.CheckTopicName(t.Name)
	}
	return nil
}

// AppendBatch adds a stamped copy of b to an entry of batches.
func AppendBatch(entry []byte, id commitlog.LogID, b record.Batch, offset, time, start int64) []byte {
	entry = be.AppendUint64(be.AppendUint32(be.AppendUint64(entry, id.Topic), uint32(id.Partition)), uint64(start))
	entry = append(entry, b...)
	record.Batch(entry[len(entry)-len(b):]).Stamp(offset, time)
	return entry
}

// HoldsBatches reports whether an entry is one of batches.
func HoldsBatches(entry []byte) bool { return len(entry) > 0 && entry[0] == KindBatches }

// A Batch is one batch of an entry.
type Batch struct {
	record.Batch
	Log   commitlog.LogID
	Start int64 // the log's, with this batch
	Pos   int64 // of the batch, in the entry
}

// EachBatch calls visit with each batch that an entry has, once it has checked that batch.
func EachBatch(entry []byte, visit func(Batch) error) error {
	if !HoldsBatches(entry) {
		return nil
	}
	for rest := entry[1:]; len(rest) > 0; {
		if len(rest) < BatchPrefix {
			return ErrMalformed
		}
		b, after, err := record.Split(rest[BatchPrefix:])
		if err != nil {
			return ErrMalformed
		}
		log := commitlog.LogID{Topic: be.Uint64(rest), Partition: int32(be.Uint32(rest[8:]))}
		if err := visit(Batch{b, log, int64(be.Uint64(rest[12:])), int64(len(entry) - len(rest) + BatchPrefix)}); err != nil {
			return err
		}
		rest = after
	}
	return nil
}
