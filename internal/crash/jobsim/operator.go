package jobsim

import (
	"bytes"
	"context"
	"time"

	"github.com/weirmq/weir/internal/backup"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/crash/jobcheck"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// arrange makes the topics and the shared group, unless they are known to exist.
func (w *world) arrange(ctx context.Context) (err error) {
	if err := w.awaitQueues(ctx); err != nil {
		return err
	}
	w.topic, err = w.broker.Topic(topic)
	if w.ledger.Arranged() {
		return err
	}
	if errcode.Is(err, errcode.UnknownTopic) {
		w.ledger.TopicGone()
		w.held, w.ended = nil, nil
		w.topic, err = w.broker.CreateTopic(topic, w.plan.topic...)
	}
	if err != nil {
		return err
	}
	w.recorder.Answer("topic "+topic, "it exists")
	w.ledger.TopicMade()
	if _, err := w.broker.Topic(deadTopic); err != nil {
		if _, err := w.broker.CreateTopic(deadTopic, durability(settings.Fast)...); err != nil {
			return err
		}
	}
	if err := w.setKind(ctx, true); err != nil && !errcode.Is(err, errcode.UnknownGroup) {
		return err
	}
	return w.alter(ctx)
}

func (w *world) setKind(ctx context.Context, shared bool) error {
	return w.broker.SetKind(ctx, group, shared, func([]string) error { return nil })
}

func (w *world) chooseSettings() jobcheck.Settings {
	return jobcheck.Settings{Attempts: pick(w.rand, 1, 2, 2, 2, 3, 0), DeadLetter: pick(w.rand, deadTopic, deadTopic, deadTopic, "")}
}

func (w *world) alter(ctx context.Context) error {
	s := w.chooseSettings()
	w.ledger.Altering(s)
	err := w.broker.AlterQueue(ctx, group, w.topic, broker.QueueChanges{
		Attempts: new(uint32(s.Attempts)), DeadLetter: &s.DeadLetter, Backoff: &broker.Backoff{First: time.Second, Most: 2 * time.Second},
	})
	if err == nil {
		w.recorder.Answer("the group", "its settings are confirmed, with %d attempts and dead-letter topic %q", s.Attempts, s.DeadLetter)
		w.ledger.Altered()
	}
	return err
}

// choosePending picks a record that is running, waiting or failed, and reports whether there is one.
func (w *world) choosePending() (jobcheck.Place, bool, error) {
	state, err := w.audit()
	if err != nil || len(state.Blocked) == 0 {
		return jobcheck.Place{}, false, err
	}
	return pick(w.rand, state.Blocked...), true, nil
}

func (w *world) selection(at jobcheck.Place) broker.Selection {
	return broker.Selection{Topic: w.topic, Partition: int32(at.Partition), Offset: at.Offset}
}

// unlessRefused drops the refusal to move a record that is running, or is becoming a dead letter.
func unlessRefused(err error) error {
	if errcode.Is(err, errcode.Invalid) {
		return nil
	}
	return err
}

func (w *world) retry(ctx context.Context) error {
	at, ok, err := w.choosePending()
	if !ok {
		return err
	}
	return w.retryAt(ctx, at)
}

func (w *world) retryAt(ctx context.Context, at jobcheck.Place) error {
	w.ledger.Retrying(at)
	_, err := w.broker.Retry(ctx, group, w.selection(at))
	return unlessRefused(err)
}

func (w *world) skip(ctx context.Context) error {
	at, ok, err := w.choosePending()
	if !ok {
		return err
	}
	w.ledger.Skipping(at)
	if _, err := w.broker.Skip(ctx, group, w.selection(at)); err != nil {
		return unlessRefused(err)
	}
	w.ledger.Skipped(at)
	w.endLeases(func(l lease) bool { return l.Place == at })
	return nil
}

func (w *world) seek(ctx context.Context) error {
	to := pick(w.rand, settings.Position{Kind: settings.AtStart}, settings.Position{Kind: settings.AtLast, Value: w.rand.Int64N(5)})
	moves, err := w.broker.PlanSeek(ctx, group, w.topic, []int32{int32(w.rand.IntN(w.plan.rules.Partitions))}, to)
	if err == nil {
		_, err = w.audit()
	}
	if err != nil {
		return err
	}
	at := jobcheck.Place{Partition: int(moves[0].Partition.Index), Offset: moves[0].To}
	w.ledger.Seeking(at)
	if err := w.broker.Seek(ctx, group, moves); err != nil {
		return err
	}
	w.ledger.Sought(at)
	w.endLeases(func(l lease) bool { return l.Partition == at.Partition })
	return nil
}

// changeKind makes the group ordered and then shared again. It goes on from what it has committed.
func (w *world) changeKind(ctx context.Context) error {
	if err := w.dismiss(ctx); err != nil {
		return err
	}
	state, err := w.audit()
	if err != nil {
		return err
	}
	w.ledger.Altering(state.Settings)
	for index, p := range state.Partitions {
		w.ledger.Seeking(jobcheck.Place{Partition: index, Offset: p.Committed})
	}
	if err := w.setKind(ctx, false); err != nil {
		return err
	}
	return w.arrange(ctx)
}

// deleteGroup deletes the group and makes it again. It begins at the topic's start.
func (w *world) deleteGroup(ctx context.Context) error {
	if err := w.dismiss(ctx); err != nil {
		return err
	}
	state, err := w.audit()
	if err != nil {
		return err
	}
	w.ledger.Altering(state.Settings)
	for index := range state.Partitions {
		w.ledger.Seeking(jobcheck.Place{Partition: index})
	}
	if err := w.broker.DeleteGroup(ctx, group); err != nil {
		return err
	}
	for _, p := range w.topic.Partitions() {
		start, _ := p.Range()
		w.ledger.Sought(jobcheck.Place{Partition: int(p.Index), Offset: start})
	}
	return w.arrange(ctx)
}

// deleteTopic deletes the topic under its workers, and makes another of the same name.
func (w *world) deleteTopic(ctx context.Context) error {
	w.ledger.DeletingTopic()
	err := w.broker.DeleteTopic(topic)
	if err := w.dismiss(ctx); err != nil {
		return err
	}
	if err != nil {
		return err
	}
	w.ledger.TopicGone()
	w.ended = nil
	return w.arrange(ctx)
}

// backUp takes a backup, during which scheduled jobs fall due, and restores it on
// another disk. That disk must keep all the promises that this one has made.
func (w *world) backUp(ctx context.Context) error {
	archive := &busyArchive{world: w, writes: w.rand.IntN(40)}
	if err := backup.Write(ctx, w.broker, archive); err != nil {
		return err
	}
	restored := w.now("after a restore")
	restored.disk = simfs.New()
	restored.trail = restored.trail.WithFault("the backup is restored on a new disk, and the story goes on there")
	restored.ledger.Stopping()
	if _, err := backup.Restore(w.ctx, restored.disk, dataDir, &archive.data); err != nil {
		return err
	}
	w.checkCrashes(restored)
	return nil
}

// A busyArchive lets time pass in the middle of a backup.
type busyArchive struct {
	world  *world
	writes int // before it does
	data   bytes.Buffer
}

func (a *busyArchive) Write(p []byte) (int, error) {
	a.writes--
	if a.writes == 0 {
		if err := a.world.unlessFull(a.world.pass(2 * time.Second)); err != nil {
			return 0, err
		}
	}
	return a.data.Write(p)
}
