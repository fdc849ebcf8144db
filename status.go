package weir

import (
	"context"
	"time"

	"github.com/weirmq/weir/internal/wire"
)

// Status describes a running broker.
type Status struct {
	Version   string
	Format    int // of its storage
	Uptime    time.Duration
	FreeBytes int64    // on its disk, or -1 if it cannot tell
	Problems  []string // as from [Client.Health]
	// Connections are those of all its listeners. The list stops at 65,536.
	Connections []Connection
}

// Connection is a client's connection to a broker.
type Connection struct {
	// Name is what the client calls itself, unchecked: its [Name], its Kafka client
	// id, or its User-Agent.
	Name     string
	Addr     string
	Token    string // the token's name, or empty if there is none
	Protocol string // "weir", "kafka" or "http"
}

// Status describes the broker and its connections. It needs the right admin for all topics.
func (c *Client) Status(ctx context.Context) (Status, error) {
	s, err := c.core.Status(ctx)
	if err != nil {
		return Status{}, err
	}
	return Status{
		Version:     s.Version,
		Format:      int(s.Format),
		Uptime:      time.Duration(s.UptimeMs) * time.Millisecond,
		FreeBytes:   s.FreeBytes,
		Problems:    s.Problems,
		Connections: mapped(s.Connections, func(conn wire.Connection) Connection { return Connection(conn) }),
	}, nil
}
