package broker

// followers is the groups that must be told of a change to one topic, and how many reasons each
// group has to follow it. Members may name a hundred thousand topics, most of them for one group
// each, so the first group is kept outside the map. A map would take five times the memory.
type followers struct {
	first   *liveGroup // or nil
	reasons int        // how many reasons first has
	others  map[*liveGroup]int
}

// add changes a group's count of reasons by reasons, which may be negative.
func (f *followers) add(g *liveGroup, reasons int) {
	switch {
	case f.first == g || f.first == nil && f.others[g] == 0:
		f.first, f.reasons = g, f.reasons+reasons
		if f.reasons == 0 {
			f.first = nil
		}
	case f.others == nil:
		f.others = map[*liveGroup]int{g: reasons}
	case f.others[g]+reasons == 0:
		delete(f.others, g)
	default:
		f.others[g] += reasons
	}
}

func (f followers) isEmpty() bool { return f.first == nil && len(f.others) == 0 }

func (f followers) list() (groups []*liveGroup) {
	if f.first != nil {
		groups = append(groups, f.first)
	}
	for g := range f.others {
		groups = append(groups, g)
	}
	return groups
}
