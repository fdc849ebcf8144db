package offline

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/weirmq/weir/internal/cluster/format"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/record"
)

// A node's logs are checked against its newest manifest, which was written only once their segments
// held that much. They are not checked against the groups' commits: a node flushes its logs, and
// pulls them from its peers, in any order. The committed entries after the manifest take the place
// of one machine's journalled batches.

// A nodeJournal is what a check has found in the journal of a node.
type nodeJournal struct {
	survey *commitlog.JournalSurvey

	manifest      *format.Manifest // the newest, or nil
	manifestIndex uint64
	commit        uint64
	terms         map[uint64]uint64 // of the entry last written at each index
	// deleted has the topics that an entry deletes. They need not be whole, since a replay may be remaking them.
	deleted map[uint64]bool
}

// holdsItems reports whether a journal is a node's.
func holdsItems(survey *commitlog.JournalSurvey) (found bool, err error) {
	enough := errors.New("enough")
	err = survey.EachRun(func(run commitlog.Run) error {
		_, found = run.Item()
		return enough
	})
	if errors.Is(err, enough) {
		err = nil
	}
	return found, err
}

// readNodeJournal tells the journal how far each log must reach, and what a replay would add.
func (d *directory) readNodeJournal() error {
	j := d.journal
	j.node = &nodeJournal{survey: j.survey, terms: map[uint64]uint64{}, deleted: map[uint64]bool{}}
	if len(j.survey.Damage(nil)) > 0 { // the items' bytes may be bad
		return nil
	}
	if err := j.node.eachItem(j.node.note); err != nil {
		return fmt.Errorf("%s: %w", j.dir, err)
	}
	if j.node.manifest == nil {
		d.find(Finding{File: j.dir, What: "it has no manifest", Damage: true})
		return nil
	}
	for id := range j.node.deleted {
		delete(j.node.manifest.Topics, id)
	}
	for _, id := range j.node.manifest.Logs() {
		x := *j.node.manifest.Extent(id)
		j.add(id, stretch{x.End, x.End})
	}
	return j.node.eachBatch(func(id commitlog.LogID, b record.Batch) error {
		if !j.node.deleted[id.Topic] {
			j.add(id, stretch{b.Offset(), b.End()})
		}
		return nil
	})
}

func (n *nodeJournal) eachItem(visit func(commitlog.Item) error) error {
	return n.survey.EachRun(func(run commitlog.Run) error {
		item, _ := run.Item()
		return visit(item)
	})
}

// note lets each item override the earlier ones, as a start does.
func (n *nodeJournal) note(item commitlog.Item) error {
	switch item.Kind {
	case commitlog.ItemEntry:
		n.terms[item.Index] = item.Term
		decided, err := format.DecodeDecision(item.Data)
		if decided.Deleted != nil {
			n.deleted[*decided.Deleted] = true
		}
		return err
	case commitlog.ItemMembership:
		n.terms[item.Index] = item.Term
	case commitlog.ItemState:
		n.commit = item.Index
	case commitlog.ItemManifest, commitlog.ItemSnapshot:
		m, err := format.DecodeManifest(item.Data)
		if err == nil && item.Index >= n.manifestIndex {
			n.manifest, n.manifestIndex = m, item.Index
		}
		return err
	}
	return nil
}

// eachBatch calls visit with the batches of the committed entries after the manifest.
func (n *nodeJournal) eachBatch(visit func(commitlog.LogID, record.Batch) error) error {
	return n.eachItem(func(item commitlog.Item) error {
		replayed := n.manifestIndex < item.Index && item.Index <= n.commit && item.Term == n.terms[item.Index]
		if item.Kind != commitlog.ItemEntry || !replayed {
			return nil
		}
		return format.EachBatch(item.Data, func(e format.Batch) error { return visit(e.Log, e.Batch) })
	})
}

// nodeFile checks the file that makes the directory a node's.
func (d *directory) nodeFile() error {
	path := filepath.Join(d.path, datadir.NodeName)
	_, err := datadir.ReadNode(d.fsys, d.path)
	switch {
	case errors.Is(err, envelope.ErrDamaged):
		d.find(Finding{File: path, What: "it is bad", Damage: true})
	case errors.Is(err, fs.ErrNotExist): // no damage, since `weir cluster init` writes it last
		d.find(Finding{File: path, What: "it is missing, though the journal is a node's; `weir serve` refuses the directory, and says what to do"})
	case err != nil:
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// noteAbsentTopics lists the manifest's topics that have no directory. That is no sure damage,
// since a node does not pull a topic that its peers have deleted since the manifest.
func (d *directory) noteAbsentTopics() {
	n := d.journal.node
	if n.manifest == nil {
		return
	}
	absent := maps.Clone(n.manifest.Topics)
	for _, p := range d.journal.partitions {
		delete(absent, p.id.Topic)
	}
	for _, id := range slices.Sorted(maps.Keys(absent)) {
		d.find(Finding{
			File: datadir.TopicPath(d.path, id, absent[id].Name),
			What: "it is missing; the node gets it from a peer, unless the cluster has deleted it",
		})
	}
}

// judgeNode comes last. It takes back every remedy, since Repair refuses a node's directory.
func (d *directory) judgeNode() error {
	if d.journal.node == nil {
		return nil
	}
	d.noteAbsentTopics()
	err := d.nodeFile()
	d.report.Node, d.report.remedies = true, nil
	for i := range d.report.Findings {
		d.report.Findings[i].Remedy = ""
	}
	return err
}
