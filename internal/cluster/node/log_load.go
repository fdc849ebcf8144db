package node

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/weirmq/weir/internal/cluster/format"
	"github.com/weirmq/weir/internal/commitlog"
)

var be = binary.BigEndian

// ErrJournalDamaged means that a node may have forgotten a vote or an entry, and so must never run
// under its id again.
var ErrJournalDamaged = errors.New("the journal is damaged")

var (
	errNoManifest = fmt.Errorf("%w: it has no manifest", ErrJournalDamaged)
	errNotANodes  = errors.New("the journal holds records that one machine has yet to store: run `weir serve` on it without a cluster first")
)

// loadLog reads the whole journal. A later item overrides an earlier one.
func loadLog(journal commitlog.NodeJournal) (*raftLog, error) {
	if loss := journal.Loss(); loss != "" {
		return nil, fmt.Errorf("%w: %s", ErrJournalDamaged, loss)
	}
	l := &raftLog{journal: journal}
	err := journal.Each(l.load)
	if d, damaged := errors.AsType[commitlog.Damage](err); damaged {
		return nil, fmt.Errorf("%w: %s: %s", ErrJournalDamaged, d.File, d.What)
	}
	if err != nil {
		return nil, err
	}
	switch m := l.saved; {
	case m == nil:
		return nil, errNoManifest
	case len(l.entries) == 0:
		l.restart(m)
	case l.base > m.Index || l.last() < m.Index:
		return nil, fmt.Errorf("%w: it has entries %d to %d, and a manifest at %d", ErrJournalDamaged, l.base+1, l.last(), m.Index)
	case l.base == m.Index:
		l.baseTerm = m.Term
	default:
		l.compact(l.base + 1) // the term before the first entry is in a file that has been dropped
	}
	if l.state.commit > l.last() {
		return nil, fmt.Errorf("%w: it has committed entry %d, and ends at %d", ErrJournalDamaged, l.state.commit, l.last())
	}
	return l, nil
}

func (l *raftLog) load(item commitlog.Item, place commitlog.Place) error {
	switch item.Kind {
	case commitlog.ItemEntry, commitlog.ItemMembership:
		if item.Index == 0 || len(l.entries) > 0 && item.Index > l.last()+1 {
			return fmt.Errorf("%w: entry %d follows entry %d", ErrJournalDamaged, item.Index, l.last())
		}
		if len(l.entries) == 0 || item.Index <= l.base {
			l.base, l.entries = item.Index-1, nil
		}
		l.add(item, place)
	case commitlog.ItemState:
		if len(item.Data) != 8 {
			return fmt.Errorf("%w: a vote has %d bytes", ErrJournalDamaged, len(item.Data))
		}
		l.state = hardState{term: item.Term, vote: be.Uint64(item.Data), commit: item.Index}
	case commitlog.ItemManifest, commitlog.ItemSnapshot:
		m, err := format.DecodeManifest(item.Data)
		if err != nil {
			return fmt.Errorf("%w: the manifest at %d: %w", ErrJournalDamaged, item.Index, err)
		}
		l.noteManifest(m, bytes.Clone(item.Data), place)
		if item.Kind == commitlog.ItemSnapshot {
			l.restart(m)
		}
	default:
		return errNotANodes
	}
	return nil
}

func (s hardState) item() commitlog.Item {
	return commitlog.Item{Kind: commitlog.ItemState, Term: s.term, Index: s.commit, Data: be.AppendUint64(nil, s.vote)}
}
