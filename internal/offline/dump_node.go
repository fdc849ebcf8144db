package offline

import (
	"encoding/binary"
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
)

// node shows a node's file, without the certificate authority.
func (d dumper) node() error {
	data, err := datadir.ReadNode(d.fsys, filepath.Dir(d.path))
	if err != nil {
		return err
	}
	var self struct {
		member
		Retired string `json:"retired"`
	}
	if err := json.Unmarshal(data, &self); err != nil {
		return err
	}
	fields := self.fields()
	if self.Retired != "" {
		fields = append(fields, Field{"retired", []byte(self.Retired)})
	}
	return d.item("node", fields...)
}

func (m member) fields() []Field {
	fields := []Field{{"id", m.ID}, {"name", []byte(m.Name)}, {"peer", []byte(m.Peer)}}
	if m.Address != "" {
		fields = append(fields, Field{"address", []byte(m.Address)})
	}
	if m.Kafka != "" {
		fields = append(fields, Field{"kafka", []byte(m.Kafka)})
	}
	return fields
}

// nodeItem shows one item of a node's journal, and what it holds if its frame is intact.
func (d dumper) nodeItem(run commitlog.Run, item commitlog.Item, intact bool) error {
	fields := []Field{{"position", run.Pos}, {"bytes", run.Size}, {"term", item.Term}}
	if item.Kind == commitlog.ItemState && len(item.Data) == 8 {
		fields = append(fields, Field{"commit", item.Index}, Field{"vote", binary.BigEndian.Uint64(item.Data)})
	} else {
		fields = append(fields, Field{"index", item.Index})
	}
	if err := d.item(item.Kind.String(), fields...); err != nil || !intact {
		return err
	}
	switch item.Kind {
	case commitlog.ItemEntry:
		return d.entry(item.Data, run.Pos)
	case commitlog.ItemManifest, commitlog.ItemSnapshot:
		return d.manifest(item.Data)
	}
	return nil
}

func (d dumper) entry(data []byte, pos int64) error {
	decided, err := decodeDecision(data)
	switch {
	case err != nil:
		return err
	case decided.Topic != nil:
		return d.topicDecision(decided.Topic.ID, decided.Topic.Name, decided.Topic.Settings)
	case decided.Deleted != nil:
		return d.item("delete-topic", topicField(*decided.Deleted))
	case decided.Start != nil:
		fields, _ := logFields(commitlog.LogID{Topic: decided.Start.Topic, Partition: decided.Start.Partition})
		return d.item("move-start", append(fields, Field{"start", decided.Start.Start})...)
	case decided.Member != nil:
		return d.item("move-member", decided.Member.fields()...)
	case bool(decided.Secret):
		return d.item("rotate-key")
	}
	return eachEntryBatch(data, func(e entryBatch) error {
		fields, log := logFields(e.log)
		if err := d.item("run", append(fields, Field{"start", e.start}, Field{"end", e.batch.End()})...); err != nil {
			return err
		}
		return d.wholeBatch(e.batch, pos+e.pos, log)
	})
}

func (d dumper) topicDecision(id uint64, name string, encoded []byte) error {
	s, err := datadir.DecodeSettings(encoded)
	if err != nil {
		return err
	}
	if name == "" {
		return d.item("alter-topic", append([]Field{topicField(id)}, settingsFields(s)...)...)
	}
	return d.item("create-topic", append([]Field{topicField(id), {"name", []byte(name)}}, settingsFields(s)...)...)
}

func (d dumper) manifest(data []byte) error {
	m, err := decodeManifest(data)
	if err != nil {
		return err
	}
	var items []Item
	for _, member := range m.Members {
		role := "learner"
		if slices.Contains(m.Voters, member.ID) {
			role = "voter"
		}
		items = append(items, Item{"member", append(member.fields(), Field{"role", role})})
	}
	for i, x := range m.Internal {
		items = append(items, x.item(Field{"log", datadir.InternalLogs[i]}))
	}
	for _, id := range slices.Sorted(maps.Keys(m.Topics)) {
		for i, x := range m.Topics[id].Partitions {
			items = append(items, x.item(topicField(id), Field{"name", []byte(m.Topics[id].Name)}, Field{"partition", i}))
		}
	}
	for _, item := range items {
		if err := d.show(item); err != nil {
			return err
		}
	}
	return nil
}

func (x extent) item(log ...Field) Item {
	return Item{"extent", append(log, Field{"start", x.Start}, Field{"end", x.End})}
}
