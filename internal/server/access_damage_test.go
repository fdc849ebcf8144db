package server_test

import (
	"path/filepath"
	"testing"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/wire"
)

// loseSettings restarts the site without the settings of "orders".
func (s *accessSite) loseSettings() {
	cfg := s.listeners.Config
	s.listeners.Close()
	s.must(cfg.Broker.Close())
	s.must(s.disk.RemoveAll(filepath.Join("/data", datadir.TopicsName, datadir.TopicDirName(s.orders, "orders")+datadir.TopicSuffix, datadir.SettingsName)))
	var err error
	cfg.Broker, err = broker.Open(broker.Config{Dir: "/data", FS: s.disk, Logger: cfg.Logger})
	s.must(err)
	s.listen(cfg)
}

func TestAccessToATopicWithoutSettings(t *testing.T) {
	s := newAccessSite(t)
	s.loseSettings()
	stranger, owner := s.token("stranger", access.Admin, "other"), s.token("owner", access.Admin, "orders")
	for _, kind := range []wire.Type{wire.TypeMetadata, wire.TypeOffsets, wire.TypeProduce, wire.TypeFetch, wire.TypeSeek, wire.TypeAlterTopic} {
		for token, want := range map[string]errcode.Code{stranger: errcode.Forbidden, owner: errcode.Damaged} {
			if err := accessRules[kind].try(s.admitted(token), s.orders); !errcode.Is(err, want) {
				t.Errorf("%v: got %v, want %v", kind, err, want)
			}
		}
	}
	deleteGroup := accessRules[wire.TypeDeleteGroup].try
	if err := deleteGroup(s.admitted(stranger), s.orders); !errcode.Is(err, errcode.Forbidden) {
		t.Fatalf("deleting its group: got %v, want it forbidden", err)
	}
	s.must(deleteGroup(s.admitted(owner), s.orders))
}
