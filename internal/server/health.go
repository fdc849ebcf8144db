package server

import (
	"fmt"
	"slices"

	"github.com/weirmq/weir/internal/listener"
	"github.com/weirmq/weir/internal/wire"
)

func (c *conn) health(r request, _ *wire.Empty) (wire.Message, error) {
	problems := c.problems()
	return &wire.Health{Problems: problems}, c.reserve(r, namesCost(problems...))
}

// problems lists what the client may know of what makes the broker unhealthy.
func (c *conn) problems() []string {
	problems := c.Listeners.Problems()
	if len(problems) > 0 && !c.Pass.AllowsAll(listener.AnyRight) { // they name other people's topics
		problems = []string{fmt.Sprintf("the broker has %d problems, which a token for all topics can see", len(problems))}
	}
	return slices.Clone(problems[:min(len(problems), 1000)]) // so that the rest can be freed
}
