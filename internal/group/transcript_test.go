package group

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/test/transcript"
)

func TestTranscripts(t *testing.T) {
	transcript.Check(t, func(t *testing.T, text string) string { return (&player{t: t, g: New()}).play(text) })
}

// A player writes a member as a letter, a partition as orders/2, and a grant as
// orders/2#7.
type player struct {
	t   *testing.T
	g   *Group
	now Time
	out strings.Builder
}

func (p *player) play(text string) string {
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "  ") {
			continue
		}
		p.out.WriteString(line)
		if command, ok := strings.CutPrefix(line, "> "); ok {
			words := strings.Fields(command)
			p.run(words[0], words[1:])
		}
	}
	return p.out.String()
}

func (p *player) run(verb string, args []string) {
	g := p.g
	switch verb {
	case "topic":
		p.report(g.SetTopic(p.now, args[0], int32(p.number(args[1]))))
	case "join":
		p.report(g.Join(p.now, memberID(args[0]), Spec{args[1:], 6 * time.Second, 10 * time.Second}))
	case "leave":
		p.report(g.Leave(p.now, memberID(args[0])))
	case "release":
		p.report(g.Release(p.now, memberID(args[0]), p.grants(args[1:])...))
	case "seek":
		p.report(g.Void(p.now, p.grants(args)[0].Partition))
	case "at":
		p.now = time.Duration(p.number(strings.TrimSuffix(args[0], "s"))) * time.Second
		p.report(g.Tick(p.now))
	case "tell":
		for _, name := range args {
			p.say("%s hears: %s", name, show(g.Collect(memberID(name))))
		}
	case "heartbeat":
		p.answer(g.Heartbeat(p.now, memberID(args[0])), "ok", "not a member")
	case "commit":
		grant := p.grants(args[1:])[0]
		p.answer(g.Holds(memberID(args[0]), grant.Partition, grant.ID), "accepted", "refused")
	case "deadline":
		at, ok := g.Deadline()
		p.answer(ok, at.String(), "none")
	default:
		p.t.Fatalf("unknown command %q", verb)
	}
}

func (p *player) report(d Decisions) {
	for _, drop := range d.Dropped {
		p.say("%c is dropped: %s", rune(drop.Member), drop.Reason)
	}
	if d.Rebalanced {
		p.say("new plan")
	}
	for _, id := range d.Changed {
		p.say("%c: %s", rune(id), show(p.g.Grants(id)))
	}
	if len(d.Changed) == 0 {
		p.say("no grant changes")
	}
}

func (p *player) answer(ok bool, yes, no string) {
	if ok {
		p.say("%s", yes)
	} else {
		p.say("%s", no)
	}
}

func (p *player) say(format string, args ...any) {
	fmt.Fprintf(&p.out, "  "+format+"\n", args...)
}

func (p *player) grants(words []string) (grants []Grant) {
	for _, word := range words {
		partition, id, numbered := strings.Cut(word, "#")
		topic, index, _ := strings.Cut(partition, "/")
		grant := Grant{Partition: Partition{topic, int32(p.number(index))}}
		if numbered {
			grant.ID = uint64(p.number(id))
		}
		grants = append(grants, grant)
	}
	return grants
}

func (p *player) number(word string) int {
	n, err := strconv.Atoi(word)
	if err != nil {
		p.t.Fatal(err)
	}
	return n
}

func memberID(name string) MemberID { return MemberID(name[0]) }

func show(grants []Grant) string {
	if len(grants) == 0 {
		return "nothing"
	}
	words := make([]string, len(grants))
	for i, g := range grants {
		words[i] = fmt.Sprintf("%s/%d#%d", g.Partition.Topic, g.Partition.Index, g.ID)
		if g.Revoked {
			words[i] += "(revoked)"
		}
	}
	return strings.Join(words, " ")
}
