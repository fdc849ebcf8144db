package explain

import (
	"slices"
	"strings"

	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// A kind says who or what an event belongs to. It is printed in the margin.
type kind string

const (
	kindStart  kind = "start"  // a broker starts
	kindClient kind = "client" // a client asks for something
	kindAnswer kind = "answer" // the broker answers
	kindTimer  kind = "timer"  // the broker does what is due
	kindFile   kind = "file"   // a file operation
	kindLog    kind = "log"    // a line of the broker's log
	kindFault  kind = "fault"  // the simulation does something to the disk
	kindCrash  kind = "crash"  // a kill or a power cut
	kindDisk   kind = "disk"   // what a power cut did to one file
)

// An event is one line of a story.
type event struct {
	Kind    kind   `json:"kind"`
	Text    string `json:"text"`
	Subject string `json:"subject,omitempty"` // the words by which a checker would name what it concerns
}

// A Trail is all that has led to one state of a disk. It never changes, so the many
// crashes of one workload share their beginnings. The zero value is empty.
type Trail struct{ last *link }

// A link is put into words only when a story is told, since nearly all trails are thrown away.
type link struct {
	previous *link
	events   func() []event
}

func (t Trail) withLazy(events func() []event) Trail { return Trail{&link{t.last, events}} }

func (t Trail) with(e event) Trail {
	return t.withLazy(func() []event { return []event{e} })
}

func (t Trail) withOp(op simfs.Op) Trail {
	return t.withLazy(func() []event {
		return []event{{Kind: kindFile, Text: op.String(), Subject: strings.TrimSuffix(op.Path, vfs.TempSuffix)}}
	})
}

// WithFault adds something that the simulation did to the disk.
func (t Trail) WithFault(text string) Trail { return t.with(event{Kind: kindFault, Text: text}) }

// WithKill adds a kill of the broker.
func (t Trail) WithKill(when string) Trail {
	t = t.with(event{Kind: kindCrash, Text: "The broker is killed " + when + "."})
	return t.with(event{Kind: kindDisk, Text: "The kernel still has all that was written, synced or not."})
}

// WithPowerCut adds disk.PowerCut(seed). The disk must not change afterwards.
func (t Trail) WithPowerCut(when string, disk *simfs.FS, seed uint64) Trail {
	t = t.with(event{Kind: kindCrash, Text: "The power is cut " + when + "."})
	return t.withLazy(func() []event { return compareDisks(disk, disk.PowerCut(seed)) })
}

// events lists the trail from its beginning.
func (t Trail) events() []event {
	var parts [][]event
	for l := t.last; l != nil; l = l.previous {
		parts = append(parts, l.events())
	}
	slices.Reverse(parts)
	// The disk reports a write that spans pages twice. Operations are numbered, so only those are equal.
	sameOp := func(a, b event) bool { return a.Kind == kindFile && a == b }
	return slices.CompactFunc(slices.Concat(parts...), sameOp)
}
