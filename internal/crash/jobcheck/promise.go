package jobcheck

import "fmt"

// Promise is a promise's number in docs/durability.md.
type Promise int

// The promises that a queue's workload can find broken.
const (
	RecordsKept   Promise = 1
	OffsetsKept   Promise = 2
	BrokerWorks   Promise = 4
	NothingLost   Promise = 6
	OneHolder     Promise = 7
	NoIdleWorker  Promise = 8
	OrderByKey    Promise = 9
	AttemptsCount Promise = 10
	Bounded       Promise = 11
	AckHolds      Promise = 12
	LetterFirst   Promise = 13
	ScheduledKept Promise = 14
	NeverEarly    Promise = 15
	CancelHolds   Promise = 16
)

// maxProblems is enough to show a failure's pattern.
const maxProblems = 10

// Tally counts what a workload did, to show that it tested something.
type Tally struct {
	Stored      int `json:"stored"`      // jobs whose produce was acknowledged
	Scheduled   int `json:"scheduled"`   // jobs whose scheduling was acknowledged
	Cancelled   int `json:"cancelled"`   // of those
	Deliveries  int `json:"deliveries"`  // that a worker saw
	Confirmed   int `json:"confirmed"`   // acknowledgements by workers
	LostLeases  int `json:"lost_leases"` // to a lost worker or a crash
	DeadLetters int `json:"dead_letters"`
}

// Add adds another tally to t.
func (t *Tally) Add(other Tally) {
	t.Stored += other.Stored
	t.Scheduled += other.Scheduled
	t.Cancelled += other.Cancelled
	t.Deliveries += other.Deliveries
	t.Confirmed += other.Confirmed
	t.LostLeases += other.LostLeases
	t.DeadLetters += other.DeadLetters
}

// Tally returns the counts so far.
func (l *Ledger) Tally() Tally {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.tally
}

// Problems lists the first broken promises. Each begins with its promise's number.
func (l *Ledger) Problems() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.problems
}

// Violate notes a broken promise that the workload has seen for itself.
func (l *Ledger) Violate(p Promise, format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.violate(p, format, args...)
}

func (l *Ledger) violate(p Promise, format string, args ...any) {
	if len(l.problems) < maxProblems {
		l.problems = append(l.problems, fmt.Sprintf("promise %d: ", p)+fmt.Sprintf(format, args...))
	}
}
