package commitlog

import (
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

const journalDir = dir + ".journal"

var (
	firstJournalFile = newJournalFile(journalDir, 0, false).path
	logA, logB       = LogID{Topic: 7, Partition: 0}, LogID{Topic: 7, Partition: 1}
)

func journalEnv(disk *simfs.FS) *Env {
	return &Env{FS: disk, Logger: slog.New(slog.DiscardHandler), Clock: &fakeClock{}, JournalBytes: 1 << 20, OnSync: func(time.Duration) {}}
}

// bareJournal is an empty journal with no scheduler and no logs.
func bareJournal(t *testing.T) (*journal, *simfs.FS) {
	disk := simfs.New()
	check(t, CreateJournal(disk, journalDir))
	check(t, disk.SyncDir("/"))
	return &journal{env: journalEnv(disk), dir: journalDir, full: make(chan struct{}, 1)}, disk
}

// addRecord adds a frame that holds one record of one log.
func addRecord(j *journal, id LogID, offset int64) error {
	b := stamped(offset)
	copy(j.beginFrame().add(id, offset+1, len(b)), b)
	return j.endFrame()
}

// intactFrames lists the indexes of the intact frames in the journal's first file.
func intactFrames(t *testing.T, disk *simfs.FS) (indexes []int64) {
	check(t, ReadFrames(disk, firstJournalFile, func(f Frame) error {
		if f.Intact {
			indexes = append(indexes, f.Index)
		}
		return nil
	}))
	return indexes
}

func failEvery(disk *simfs.FS, kind simfs.Kind) {
	disk.Intercept(func(op simfs.Op) error {
		if op.Kind == kind {
			return syscall.EIO
		}
		return nil
	})
}

func TestAddedFramesSurviveAPowerCut(t *testing.T) {
	j, disk := bareJournal(t)
	var want []int64
	for index := range int64(3) {
		check(t, addRecord(j, logA, index))
		want = append(want, index)
		if got := intactFrames(t, disk.PowerCut(0)); !slices.Equal(got, want) {
			t.Fatalf("frames %v were added, and a power cut leaves %v", want, got)
		}
	}
	if end := (Mark{Offset: 3, Pos: journalHeaderSize + int64(len(frames(1, 1, 1)))}); j.synced != end {
		t.Errorf("the journal says that it is synced up to %+v, want %+v", j.synced, end)
	}
	if !j.busy {
		t.Error("the journal has taken frames, and is not marked busy")
	}
}

func TestFrameWhoseWriteFailedIsCutOff(t *testing.T) {
	j, disk := bareJournal(t)
	check(t, addRecord(j, logA, 0))
	failEvery(disk, simfs.Write)
	if err := addRecord(j, logA, 1); !errors.Is(err, syscall.EIO) || errors.Is(err, vfs.ErrUnsure) {
		t.Fatalf("got %v, want the write's error and not vfs.ErrUnsure", err)
	}
	for crash, after := range map[string]*simfs.FS{"a kill": disk.Kill(), "a power cut": disk.PowerCut(0)} {
		size, err := after.Size(firstJournalFile)
		check(t, err)
		if want := journalHeaderSize + int64(len(frames(1))); size != want {
			t.Errorf("after %s the file has %d bytes, and its last good frame ends at %d", crash, size, want)
		}
	}
}

func TestFrameWhoseSyncFailedDoesNotCount(t *testing.T) {
	j, disk := bareJournal(t)
	check(t, addRecord(j, logA, 0))
	failEvery(disk, simfs.Sync)
	if err := addRecord(j, logA, 1); !errors.Is(err, vfs.ErrUnsure) {
		t.Fatalf("got %v, want vfs.ErrUnsure", err)
	}
	if j.synced.Offset != 1 || j.files[0].end != 1 {
		t.Fatalf("one frame was synced, but the journal counts %d and its file counts %d", j.synced.Offset, j.files[0].end)
	}
}

func TestJournalFileIsNeededUntilCheckpointsCoverIt(t *testing.T) {
	j, _ := bareJournal(t)
	check(t, addRecord(j, logA, 0))
	check(t, addRecord(j, logA, 1))
	check(t, addRecord(j, logB, 0))
	check(t, j.seal())
	check(t, addRecord(j, logA, 2))
	for _, step := range []struct {
		id           LogID
		checkpoint   int64
		older, newer int // how many logs then need each file
	}{
		{logA, 1, 2, 1},
		{logA, 2, 1, 1},
		{logA, 9, 1, 0},
		{logB, 1, 0, 0},
	} {
		j.release(step.id, step.checkpoint)
		older, newer := j.logsIn(j.files[0]), j.logsIn(j.files[1])
		if len(older) != step.older || len(newer) != step.newer {
			t.Fatalf("after a checkpoint of log %v at %d, the files are needed by %v and by %v; want %d and %d logs",
				step.id, step.checkpoint, older, newer, step.older, step.newer)
		}
	}
}

// withUnsyncedFrame is a disk whose second frame can be read, but lies on pages that a failed fsync marked clean.
func withUnsyncedFrame(t *testing.T) *simfs.FS {
	j, disk := bareJournal(t)
	check(t, addRecord(j, logA, 0))
	failEvery(disk, simfs.Sync)
	if addRecord(j, logA, 1) == nil {
		t.Fatal("the error of an fsync was not returned")
	}
	return disk.Kill()
}

func TestStartMakesTheLastFrameDurable(t *testing.T) {
	disk := withUnsyncedFrame(t)
	_, err := openJournal(journalEnv(disk), journalDir)
	check(t, err)
	if got := intactFrames(t, disk.PowerCut(0)); !slices.Equal(got, []int64{0, 1}) {
		t.Errorf("the start found frames 0 and 1, and a power cut after it leaves %v", got)
	}
	if n := disk.OpenFiles(); n != 0 {
		t.Errorf("%d files were left open", n)
	}
}

func TestStartIsUnsureIfTheJournalCannotBeSynced(t *testing.T) {
	disk := withUnsyncedFrame(t)
	failEvery(disk, simfs.Sync)
	if _, err := openJournal(journalEnv(disk), journalDir); !errors.Is(err, vfs.ErrUnsure) {
		t.Fatalf("got %v, want vfs.ErrUnsure", err)
	}
}

func TestStartRefusesAFrameThatChangedAfterTheSurvey(t *testing.T) {
	disk := withUnsyncedFrame(t)
	survey, err := SurveyJournal(disk, journalDir)
	check(t, err)
	overwrite(t, disk, firstJournalFile, survey.last.Pos+frameHeaderSize, []byte("evicted"))
	if err := secureLastFrame(disk, survey); err == nil || !strings.Contains(err.Error(), "changed while") {
		t.Fatalf(`got %v, want an error that says "changed while"`, err)
	}
}

// journalledRig is a log whose small batches go to the journal, as if other logs were busy too.
func journalledRig(t *testing.T) *rig {
	r := newRig(t)
	r.env.JournalBytes = 1 << 20
	r.scheduler.sharedLately = 1 << 20
	return r
}

func (r *rig) replayed() *rig {
	r.t.Helper()
	check(r.t, r.scheduler.Replay(r.Log))
	return r
}

func TestReplayRestoresWhatOnlyTheJournalHolds(t *testing.T) {
	r := journalledRig(t)
	r.fill(2, 3)
	check(t, r.Flush()) // so these two are in both the segment and the journal
	r.fill(2, 3)
	after := r.reopen(r.disk.PowerCut(0))
	after.holds(0, 6)
	after.replayed().holds(0, 12)
}

func TestJournalRoundCoversOnlyItsFrame(t *testing.T) {
	r := journalledRig(t)
	r.fill(1, 1)
	late := make(chan chan ack, 1)
	var once sync.Once
	r.disk.Intercept(func(op simfs.Op) error {
		if op.Kind == simfs.Sync {
			once.Do(func() { late <- r.start(batch(0, 0, 2, 1), NoOldest) })
		}
		return nil
	})
	r.fill(1, 1)
	check(t, r.wait(<-late).err)
	if _, end := r.reopen(r.disk.PowerCut(0)).replayed().Range(); end != 3 {
		t.Fatalf("3 records were acknowledged, the last of which came during an fsync, and a power cut leaves %d", end)
	}
}

func TestReplayPassesOverTheOffsetsOfADamagedRun(t *testing.T) {
	r := newRig(t)
	data := slices.Concat(stamped(0), stamped(1), stamped(2))
	data[len(data)/2] ^= 1
	check(t, r.replay(Run{End: 3, data: data}))
	if _, end := r.Range(); end != 3 {
		t.Fatalf("the run ended at 3 and the log ends at %d, so offsets would be given out twice", end)
	}
	r.fill(1, 1)
	r.lacks(1, 3, 4)
}

func TestReplayCountsTheProducersThatItFinds(t *testing.T) {
	r := newRig(t)
	b := batch(9, 0, 0, 1)
	b.Stamp(0, today)
	check(t, r.replay(Run{End: 1, data: b}))
	if r.producersCounted != 1 {
		t.Fatalf("the log has one producer, and %d count towards the broker's bound", r.producersCounted)
	}
}

// A failed write may have changed the file, and that is not the work of another program.
func TestJournalsCheckpointThatFailedIsNotTakenForReplaced(t *testing.T) {
	_, disk := bareJournal(t)
	s, err := NewScheduler(journalEnv(disk), journalDir)
	check(t, err)
	j := s.journal
	check(t, addRecord(j, logA, 0))
	check(t, j.saveCheckpoint())
	check(t, addRecord(j, logA, 1))
	check(t, j.seal())
	failEvery(disk, simfs.Sync)
	if j.saveCheckpoint() == nil {
		t.Fatal("the save did not fail")
	}
	disk.Intercept(nil)
	j.inspect()
	if len(j.misplaced) > 0 {
		t.Errorf("reported: %v", j.misplaced)
	}
}
