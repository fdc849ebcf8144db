package check

import "fmt"

// In fast mode a power cut may take only what was acknowledged since the last sync,
// and a sync is due every interval. A busy machine delays any sync by any amount, so
// the window is not measured in seconds. It is measured by a witness: a topic of the
// same broker, in interval mode with the same interval, which the machine delays alike.
//
// In a trial, a record is acknowledged in fast mode. Then WitnessSyncs records are sent
// to the witness, each after the last was acknowledged, so each waits for another end of
// the interval. The first record was due for its sync no later than the first of those.
// A stalled thread can still make a trial late, and a sync for another reason can make
// one timely. So trials go on until there are enough of either kind.
const (
	WitnessSyncs = 3
	timelyTrials = 5
	lateTrials   = 20
)

// TryWindow makes trials until enough are timely. If too many are late first, it returns the problem.
// A trial must leave nothing unsynced behind it, so that one stall cannot fail the next too.
func TryWindow(trial func() (synced bool, err error)) (problem string, err error) {
	timely, late := 0, 0
	for timely < timelyTrials && late < lateTrials {
		switch synced, err := trial(); {
		case err != nil:
			return "", err
		case synced:
			timely++
		default:
			late++
		}
	}
	if late < lateTrials {
		return "", nil
	}
	return fmt.Sprintf("fast mode's loss is outside its window: in %d trials of %d, a record was still unsynced %d sync intervals after its acknowledgement",
		late, late+timely, WitnessSyncs), nil
}

// Synced notes that the broker has shown a partition to be on the disk up to end.
// No crash may take anything before that, in fast mode either.
func (l *Ledger) Synced(partition int, end int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.partitions[partition]
	p.readEnd = max(p.readEnd, end)
}
