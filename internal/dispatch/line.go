package dispatch

import "slices"

// A line is a first-in, first-out list.
type line[T comparable] struct {
	items []T
	front int // the index in items of the first item that is still in line
}

func (l *line[T]) len() int { return len(l.items) - l.front }

func (l *line[T]) push(item T) {
	if len(l.items) == cap(l.items) && l.front > len(l.items)/2 { // reuse the room at the front
		l.items, l.front = slices.Delete(l.items, 0, l.front), 0
	}
	l.items = append(l.items, item)
}

func (l *line[T]) peek() T { return l.items[l.front] }

func (l *line[T]) pop() T {
	var none T
	item := l.items[l.front]
	l.items[l.front] = none
	l.front++
	return item
}

func (l *line[T]) remove(item T) {
	if i := slices.Index(l.items[l.front:], item); i >= 0 {
		l.items = slices.Delete(l.items, l.front+i, l.front+i+1)
	}
}

// A readyLine is a line of jobs that wait for a worker. A job leaves it out of
// turn only by finishing, so such a job can stay in the list and be passed over.
type readyLine struct {
	jobs  line[*job]
	count int // not counting the jobs that have finished
}

func (l *readyLine) push(j *job) {
	j.line = l
	l.jobs.push(j)
	l.count++
}

// first is the job at the front. The line must not be empty.
func (l *readyLine) first() *job {
	for l.jobs.peek().line != l {
		l.jobs.pop()
	}
	return l.jobs.peek()
}

// take removes the job at the front, and returns it.
func (l *readyLine) take() *job {
	j := l.first()
	l.jobs.pop()
	l.count--
	j.line = nil
	return j
}
