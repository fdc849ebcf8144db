package operations

import (
	"testing"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
)

func TestCompressionAsTheBrokersDefault(t *testing.T) {
	s := embed(t, embedded.Config{Topics: embedded.TopicDefaults{Compression: "zstd"}})
	s.create("plain", weir.Compression("none"))
	s.produce("made-by-a-produce", 0, 1, 10)
	for name, want := range map[string]string{"plain": "none", "made-by-a-produce": "zstd"} {
		topic, _, err := s.DescribeTopic(s.ctx, name)
		if err != nil || topic.Compression != want {
			t.Errorf("topic %s has compression %q, want %q (%v)", name, topic.Compression, want, err)
		}
	}
}
