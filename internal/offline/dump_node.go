package offline

import (
	"encoding/binary"
	"encoding/json"
	"path/filepath"

	"github.com/weirmq/weir/internal/cluster/format"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/settings"
)

// node shows a node's file, without the certificate authority.
func (d dumper) node() error {
	data, err := datadir.ReadNode(d.fsys, filepath.Dir(d.path))
	if err != nil {
		return err
	}
	var self struct {
		format.Member
		Retired string `json:"retired"`
	}
	if err := json.Unmarshal(data, &self); err != nil {
		return err
	}
	fields := memberFields(self.Member)
	if self.Retired != "" {
		fields = append(fields, Field{"retired", []byte(self.Retired)})
	}
	return d.item("node", fields...)
}

func memberFields(m format.Member) []Field {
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
	decided, err := format.DecodeDecision(data)
	switch {
	case err != nil:
		return err
	case decided.Topic != nil:
		return d.topicDecision(decided.Topic.ID, decided.Topic.Name, settings.Topic(decided.Topic.Settings))
	case decided.Deleted != nil:
		return d.item("delete-topic", topicField(*decided.Deleted))
	case decided.Start != nil:
		fields, _ := logFields(commitlog.LogID{Topic: decided.Start.Topic, Partition: decided.Start.Partition})
		return d.item("move-start", append(fields, Field{"start", decided.Start.Start})...)
	case decided.Member != nil:
		return d.item("move-member", memberFields(*decided.Member)...)
	case decided.Secret != "":
		return d.item("rotate-key")
	}
	return format.EachBatch(data, func(e format.Batch) error {
		fields, log := logFields(e.Log)
		if err := d.item("run", append(fields, Field{"start", e.Start}, Field{"end", e.End()})...); err != nil {
			return err
		}
		return d.wholeBatch(e.Batch, pos+e.Pos, log)
	})
}

func (d dumper) topicDecision(id uint64, name string, s settings.Topic) error {
	if name == "" {
		return d.item("alter-topic", append([]Field{topicField(id)}, settingsFields(s)...)...)
	}
	return d.item("create-topic", append([]Field{topicField(id), {"name", []byte(name)}}, settingsFields(s)...)...)
}

func (d dumper) manifest(data []byte) error {
	m, err := format.DecodeManifest(data)
	if err != nil {
		return err
	}
	var items []Item
	for _, member := range m.Members {
		role := "learner"
		if m.IsVoter(member.ID) {
			role = "voter"
		}
		items = append(items, Item{"member", append(memberFields(member), Field{"role", role})})
	}
	for i, x := range m.Internal {
		items = append(items, extentItem(x, Field{"log", datadir.InternalLogs[i]}))
	}
	for _, id := range m.TopicIDs() {
		for i, x := range m.Topics[id].Partitions {
			items = append(items, extentItem(x, topicField(id), Field{"name", []byte(m.Topics[id].Name)}, Field{"partition", i}))
		}
	}
	for _, item := range items {
		if err := d.show(item); err != nil {
			return err
		}
	}
	return nil
}

func extentItem(x format.Extent, log ...Field) Item {
	return Item{"extent", append(log, Field{"start", x.Start}, Field{"end", x.End})}
}
