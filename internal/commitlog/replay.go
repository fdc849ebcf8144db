package commitlog

import (
	"errors"
	"fmt"
	"io"
	"maps"

	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/vfs"
)

// The journal's part in recovery. recover.go gives the order of the whole.

// replayChunk is the least that a log gathers for one write during a replay.
const replayChunk = 16 << 10

// openJournal surveys the journal, and makes the frames that it finds durable. New frames go to a
// new file, so a torn frame need not be cut off: nothing will follow it.
func openJournal(env *Env, dir string) (*journal, error) {
	v, err := SurveyJournal(env.FS, dir)
	if err != nil {
		return nil, err
	}
	if err := tidyDir(env.FS, dir, v.checkpoint.lost); err != nil {
		return nil, err
	}
	if err := secureLastFrame(env.FS, v); err != nil {
		return nil, err
	}
	j := &journal{
		env: env, dir: dir, full: make(chan struct{}, 1), checkpoint: v.checkpoint, files: v.files,
		oldest: v.oldest, synced: Mark{Offset: v.next, Pos: v.last.Pos + v.last.Size}, losses: v.losses, damage: v.noted,
	}
	if len(j.files) > 0 {
		signal(j.full)
	}
	return j, nil
}

// secureLastFrame writes the last frame again and syncs it, as secureTail does for a segment.
// After a kill the frame may be only in the page cache, and consumers are about to read it.
func secureLastFrame(fsys vfs.FS, v *JournalSurvey) (err error) {
	if v.newest == nil {
		return nil
	}
	file, err := fsys.Edit(v.newest.path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	// If the last frame counts and is not intact, it lies on an unreadable sector. Leave it as it is.
	if last := v.last; last.Intact && last.Index >= v.checkpoint.last.Synced.Offset {
		r := &frameReader{file: vfs.Salvager{File: file}, size: last.Pos + last.Size}
		if again, ok := r.frameAt(last.Pos); !ok || !again.Intact {
			return errors.Join(r.err, fmt.Errorf("%s changed while it was being recovered: start again", v.newest.path))
		}
		if _, err := io.NewOffsetWriter(file, last.Pos).Write(r.bytes(last.Pos, last.Size)); err != nil {
			return err
		}
	}
	return vfs.Unsure(file.Sync())
}

// Replay gives logs that have just been opened the batches that only the journal holds. Call it
// before any other use of those logs. After an error it may be tried again.
func (s *Scheduler) Replay(logs ...*Log) error {
	byID := make(map[LogID]*Log, len(logs))
	for _, l := range logs {
		byID[l.id] = l
	}
	if len(s.journal.filesAhead(byID)) == 0 { // so making a topic never waits for Upkeep
		return nil
	}
	s.upkeepMu.Lock()
	defer s.upkeepMu.Unlock()
	for _, f := range s.journal.filesAhead(byID) {
		if err := f.replay(s.env.FS, byID); err != nil {
			return err
		}
	}
	return nil
}

// replay gives the logs their runs in one file. A frame may have gone bad since it
// was surveyed or written, and its offsets are then passed over.
func (f *journalFile) replay(fsys vfs.FS, logs map[LogID]*Log) error {
	err := f.eachRun(fsys, f.end, func(run Run) error {
		if l := logs[run.Log]; l != nil {
			return l.replay(run)
		}
		return nil
	})
	for id, end := range f.needed {
		if l := logs[id]; l != nil && err == nil {
			err = l.skipTo(end, JournalHole)
		}
	}
	return err
}

// filesAhead returns copies of the journalFiles that have batches past the end of any of these logs.
func (j *journal) filesAhead(logs map[LogID]*Log) (ahead []journalFile) {
	ends := make(map[LogID]int64, len(logs))
	for id, l := range logs {
		_, ends[id] = l.Range()
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, f := range j.files {
		for id, end := range ends {
			if f.needed[id] > end {
				ahead = append(ahead, journalFile{path: f.path, base: f.base, end: f.end, needed: maps.Clone(f.needed)})
				break
			}
		}
	}
	return ahead
}

// replay applies a run. If some of its batches are damaged, their offsets are still passed over.
func (l *Log) replay(run Run) error {
	defer l.recountProducers()
	var end int64
	for b := range run.Batches() {
		if err := l.Apply(b); err != nil {
			return err
		}
		end = b.End()
	}
	if end == run.End {
		return nil
	}
	return l.skipTo(run.End, JournalHole)
}

// Apply adds a stamped batch that the journal has made durable, and shows it to consumers.
// It consults no clock or limit, and must not be mixed with calls to Append.
//
// A batch before the log's end is skipped. A batch beyond the end leaves a hole, which is damage:
// the log goes on from that batch, so that no offset is given out twice.
func (l *Log) Apply(b record.Batch) error {
	l.mu.Lock()
	if b.Offset() != l.next.Offset {
		end := l.next.Offset
		l.mu.Unlock()
		if b.Offset() < end { // if the batch reaches past the end, its later offsets become a hole
			return l.skipTo(b.End(), JournalHole)
		}
		if err := l.skipTo(b.Offset(), JournalHole); err != nil {
			return err
		}
		l.mu.Lock()
	}
	at := moment{wall: b.Time()}
	added, writeTo := l.addToTail(b, at, replayChunk)
	l.advance(added, at, true)
	l.markSynced(l.next)
	writable := l.unwritable == nil
	l.mu.Unlock()
	if writeTo == 0 || !writable {
		return nil
	}
	l.writeTo(writeTo)
	return l.failure()
}

// ResumeAt moves the log's end up to a commit that a start has found past the end. The missing
// records were once synced and read, so their loss is damage, and their offsets must not be used
// again. A node pulls such records from a peer instead.
func (l *Log) ResumeAt(offset int64) error {
	if l.env.Replicated {
		return nil
	}
	return l.skipTo(offset, CommittedPastEnd)
}

// skipTo moves the log's end up to offset, if the log ends sooner, and reports the lost offsets.
func (l *Log) skipTo(offset int64, lost func(dir string, from, to int64) Damage) error {
	_, end := l.Range()
	if offset <= end {
		return nil
	}
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	l.report(lost(l.dir, end, offset))
	return l.failIfUnsure(l.roll(offset))
}
