package offline

import (
	"encoding/binary"
	"encoding/json"
	"errors"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/record"
)

// How to read the items of a node's journal, which docs/storage.md describes. Package cluster/node
// writes them, and is not imported here because it brings in the broker and Raft.
//
// These types have no field for the join secret, so nothing in this package can print it.

var errMalformedItem = errors.New("an item of the journal is malformed")

type manifest struct {
	Members  []member                 `json:"members"`
	Voters   []uint64                 `json:"voters"`
	Internal []extent                 `json:"internal"` // as in datadir.InternalLogs
	Topics   map[uint64]manifestTopic `json:"topics"`
}

type member struct {
	ID      uint64 `json:"id"`
	Name    string `json:"name"`
	Peer    string `json:"peer"`
	Address string `json:"address"`
	Kafka   string `json:"kafka"`
}

type manifestTopic struct {
	Name       string   `json:"name"`
	Partitions []extent `json:"partitions"`
}

// An extent is a log's retained offsets, End not included.
type extent struct {
	Start int64 `json:"start"`
	End   int64 `json:"end"`
}

func decodeManifest(data []byte) (m manifest, err error) {
	if json.Unmarshal(data, &m) != nil || len(m.Internal) != len(datadir.InternalLogs) {
		return m, errMalformedItem
	}
	return m, nil
}

// extents gives the extent of every log.
func (m manifest) extents() map[commitlog.LogID]extent {
	all := map[commitlog.LogID]extent{}
	for i, x := range m.Internal {
		all[datadir.InternalLogID(datadir.InternalLogs[i])] = x
	}
	for id, t := range m.Topics {
		for i, x := range t.Partitions {
			all[commitlog.LogID{Topic: id, Partition: int32(i)}] = x
		}
	}
	return all
}

// The first byte of an entry, unless it is empty.
const (
	entryBatches  = 'b'
	entryDecision = 'd'
)

// A decision has one field set.
type decision struct {
	Topic *struct {
		ID       uint64          `json:"id"`
		Name     string          `json:"name"` // empty in an alteration
		Settings json.RawMessage `json:"settings"`
	} `json:"topic"`
	Deleted *uint64 `json:"deleted"`
	Start   *struct {
		Topic     uint64 `json:"topic"`
		Partition int32  `json:"partition"`
		Start     int64  `json:"start"`
	} `json:"start"`
	Member *member  `json:"member"`
	Secret presence `json:"secret"`
}

// decodeDecision returns no field for an entry that is empty, or has batches.
func decodeDecision(entry []byte) (d decision, err error) {
	if len(entry) == 0 || entry[0] == entryBatches {
		return d, nil
	}
	if entry[0] != entryDecision || json.Unmarshal(entry[1:], &d) != nil {
		return d, errMalformedItem
	}
	return d, nil
}

// presence is true if a field is there, and keeps nothing of its value.
type presence bool

func (p *presence) UnmarshalJSON([]byte) error {
	*p = true
	return nil
}

// An entryBatch is one batch of an entry.
type entryBatch struct {
	log   commitlog.LogID
	start int64 // the log's, with this batch
	pos   int64 // of the batch, in the entry
	batch record.Batch
}

// eachEntryBatch calls visit with each batch of an entry. Only an entry of batches has any.
func eachEntryBatch(entry []byte, visit func(entryBatch) error) error {
	const prefix = 20 // u64 topic, i32 partition, i64 start
	if len(entry) == 0 || entry[0] != entryBatches {
		return nil
	}
	be := binary.BigEndian
	for rest := entry[1:]; len(rest) > 0; {
		if len(rest) < prefix {
			return errMalformedItem
		}
		b, after, err := record.Split(rest[prefix:])
		if err != nil {
			return errMalformedItem
		}
		log := commitlog.LogID{Topic: be.Uint64(rest), Partition: int32(be.Uint32(rest[8:]))}
		if err := visit(entryBatch{log, int64(be.Uint64(rest[12:])), int64(len(entry) - len(rest) + prefix), b}); err != nil {
			return err
		}
		rest = after
	}
	return nil
}
