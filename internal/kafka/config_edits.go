package kafka

// What AlterConfigs and IncrementalAlterConfigs share. A resource takes all of its edits or none.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/settings"
)

// An edit is a change to one config. Once checkEdits has passed it, only a deletion can lack a value.
type edit struct {
	op    kmsg.IncrementalAlterConfigOp
	name  string
	value *string
}

// An alteration is what a request asks of one resource.
type alteration struct {
	resource
	edits    []edit
	repeated bool // the request names the resource again
	replaces bool // configs that no edit names go back to their defaults
	dryRun   bool
}

func (c *conn) alter(a alteration) error {
	if a.repeated {
		return errNamedTwice
	}
	if err := checkEdits(a.edits); err != nil {
		return err
	}
	switch a.kind {
	case kmsg.ConfigResourceTypeTopic:
		if err := c.Allow(access.Admin, a.name); err != nil {
			return err
		}
		brokers := c.topology()
		return c.broker.ReviseTopic(a.name, a.dryRun, func(t settings.Topic) (settings.Topic, error) { return c.edited(t, brokers, a) })
	case kmsg.ConfigResourceTypeBroker:
		if err := c.needForCluster(access.Admin); err != nil {
			return err
		}
		return c.checkBrokerEdits(a.name, a.edits)
	default:
		return errResourceKind
	}
}

func checkEdits(edits []edit) error {
	for e, repeated := range distinct(edits, func(e edit) string { return e.name }) {
		switch {
		case repeated:
			return refuse(invalidRequest, "the request names %.60q more than once", e.name)
		case e.op < kmsg.IncrementalAlterConfigOpSet || e.op > kmsg.IncrementalAlterConfigOpSubtract:
			return refuse(invalidRequest, "there is no operation %d on a config", e.op)
		case e.value == nil && e.op != kmsg.IncrementalAlterConfigOpDelete:
			return refuse(invalidRequest, "%.60q needs a value", e.name)
		}
	}
	return nil
}

// edited returns a topic's settings as an alteration leaves them.
func (s *service) edited(t settings.Topic, brokers topology, a alteration) (settings.Topic, error) {
	for _, e := range a.edits {
		if err := s.applyEdit(&t, brokers, e); err != nil {
			return t, err
		}
	}
	if a.replaces {
		if err := s.resetOmitted(&t, a.edits); err != nil {
			return t, err
		}
	}
	return t, checkRanges(t)
}

func (s *service) applyEdit(t *settings.Topic, brokers topology, e edit) error {
	switch e.op {
	case kmsg.IncrementalAlterConfigOpSet:
		return s.setConfig(t, brokers, e.name, *e.value)
	case kmsg.IncrementalAlterConfigOpDelete:
		s.resetConfig(t, e.name)
		return nil
	default:
		return checkListEdit(e)
	}
}

// checkListEdit accepts an addition to cleanup.policy, or a removal from it, that leaves it at "delete".
func checkListEdit(e edit) error {
	if e.name != "cleanup.policy" {
		return refuse(invalidConfig, "%.60q is not a list that can be added to or taken from", e.name)
	}
	addsDelete := e.op == kmsg.IncrementalAlterConfigOpAppend && *e.value == "delete"
	removesCompact := e.op == kmsg.IncrementalAlterConfigOpSubtract && *e.value == "compact"
	if !addsDelete && !removesCompact {
		return refuse(invalidConfig, "in Weir cleanup.policy is always delete")
	}
	return nil
}
