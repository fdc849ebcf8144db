package commitlog

import (
	"strings"
	"testing"
)

func TestAdviceGivesUpNothingThatCanBeSaved(t *testing.T) {
	id := LogID{Topic: 1}
	journal := describeLosses(nil, []journalLoss{{file: "journal", what: "it is bad", harmed: []LogID{id}}}, map[LogID]string{id: "t"})
	for _, c := range []struct {
		damage      Damage
		says, lacks string
	}{
		{journal[0], "put them back", "no record is known to be lost"},
		{lostSegment("0.log", 0, 30), "put it back", "no record"},
		{lostOldest("0", 0, 30), "put it back", "no record"},
		{lostSegment("0.log", 0, 30), "take a backup", "no record"},
		{(&Log{env: new(Env)}).misplacedSegment(&segment{path: "0.log"}), "take a backup before", "no record"},
		{misplacedCheckpoint("0"), "restart", "repair"},
	} {
		if text := c.damage.Error(); !strings.Contains(text, c.says) || strings.Contains(text, c.lacks) {
			t.Errorf("want %q and not %q in: %s", c.says, c.lacks, text)
		}
	}
}
