package commitlog

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestOnlyATopicsDamageAdvisesASeek(t *testing.T) {
	for path, seek := range map[string]bool{
		"/data/topics/0000000000000001-t.topic/0":           true,
		"/data/topics/0000000000000001-t.topic/0/0.log":     true,
		"/__data/topics/0000000000000001-__t.topic/0/0.log": true,
		"/data/__offsets/0.log":                             false,
		"/data/__queues":                                    false,
		"/data/__scheduled/0.log":                           false,
	} {
		text := Damage{File: filepath.FromSlash(path), From: 3, To: 5, What: "it is gone"}.Error()
		if strings.Contains(text, "weir group seek") != seek || !strings.Contains(text, "offsets 3 to 4") || !strings.Contains(text, "weir repair") {
			t.Errorf("%s", text)
		}
	}
}
