package metrics

import (
	"iter"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/limits"
)

// groupViews serves one scrape. A family's series must stand together, so a scrape goes
// through the groups once for each family. To look at a group costs far more than to write
// its series, and to keep every view would take too much memory. So it keeps those that fit
// in limits.ScrapeEntries, and looks at the others each time.
type groupViews struct {
	look   func(name string) (broker.GroupView, error)
	groups []viewedGroup
}

type viewedGroup struct {
	name   string
	shared bool
	kept   *broker.GroupView
}

func viewGroups(names []string, look func(string) (broker.GroupView, error)) *groupViews {
	views, room := &groupViews{look: look, groups: make([]viewedGroup, 0, len(names))}, limits.ScrapeEntries
	for _, name := range names {
		view, err := look(name)
		if err != nil { // deleted just now
			continue
		}
		g := viewedGroup{name: name, shared: view.Shared}
		if entries := 1 + len(view.Members) + len(view.Partitions) + len(view.Queues); entries <= room {
			g.kept, room = &view, room-entries
		}
		views.groups = append(views.groups, g)
	}
	return views
}

// each yields the groups, or only the shared ones, until the scraper has gone.
func (v *groupViews) each(out *exposition, onlyShared bool) iter.Seq[*broker.GroupView] {
	return func(yield func(*broker.GroupView) bool) {
		for _, g := range v.groups {
			if onlyShared && !g.shared {
				continue
			}
			view := g.kept
			if view == nil {
				again, err := v.look(g.name)
				if err != nil { // deleted just now
					continue
				}
				view = &again
			}
			if out.failed() || !yield(view) {
				return
			}
		}
	}
}
