package backup

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/queuelog"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
)

const queuesName = "queues"

// writeQueues comes before the topics. A job that finishes meanwhile is then repeated after a restore, and none is lost.
func writeQueues(a *archiveWriter, groups queuelog.Groups) error {
	for _, batch := range groups.Batches() {
		if err := a.add(queuesName, batch); err != nil {
			return err
		}
	}
	return nil
}

func (r *restorer) readQueues(b record.Batch) error {
	var badName error
	err := queuelog.DecodeBatch(b, func(group string, e dispatch.Entry) {
		if badName == nil {
			badName = settings.CheckGroupName(group)
		}
		r.queues.Apply(group, e)
	})
	return errors.Join(err, badName)
}

// storeQueues makes __queues, with the topics' new identities.
func (r *restorer) storeQueues() (err error) {
	r.queues.DropTopics(func(id uint64) bool { return r.topics[id] == nil })
	for group, saved := range r.queues {
		if r.queues[group], err = r.renameQueues(group, saved); err != nil {
			return err
		}
	}
	log, err := commitlog.Import(r.fsys, filepath.Join(r.dir, datadir.QueuesName), settings.Default(), 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	for _, batch := range r.queues.Batches() {
		batch.Stamp(log.End(), r.archive.taken.UnixMilli())
		if err := log.Add(batch); err != nil {
			return err
		}
	}
	return log.Finish()
}

func (r *restorer) renameQueues(group string, saved dispatch.Saved) (dispatch.Saved, error) {
	renamed := dispatch.Saved{}
	for oldID, queue := range saved {
		t := r.topics[oldID]
		for index, p := range queue.Partitions {
			if int(index) >= len(t.ends) || p.Next > t.ends[index] {
				return nil, fmt.Errorf("the archive is inconsistent: group %q has reached offset %d of partition %d, which it does not hold", group, p.Next, index)
			}
		}
		renamed[t.id] = queue
	}
	return renamed, nil
}
