package server

import (
	"fmt"

	"github.com/weirmq/weir/internal/listener"
	"github.com/weirmq/weir/internal/wire"
)

func (c *conn) health(request, *wire.Empty) (wire.Message, error) {
	problems := c.Listeners.Problems()
	if len(problems) > 0 && !c.Pass.AllowsAll(listener.AnyRight) { // they name other people's topics
		problems = []string{fmt.Sprintf("the broker has %d problems, which a token for all topics can see", len(problems))}
	}
	return &wire.Health{Problems: problems[:min(len(problems), 1000)]}, nil
}
