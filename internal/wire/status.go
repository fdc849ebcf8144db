package wire

// Status describes a running broker.
type Status struct {
	Version     string
	Format      uint32 // of its storage
	UptimeMs    int64
	FreeBytes   int64    // -1 if the broker cannot tell
	Problems    []string // as in Health
	Open        uint32   // how many connections there are, which may be more than a list can hold
	Connections []Connection
}

// Connection is one client's connection, to any listener.
type Connection struct {
	Name, Addr string
	Token      string // its name
	Protocol   string
}

func (m *Status) fields(c *codec) {
	c.text(&m.Version)
	number(c, &m.Format)
	number(c, &m.UptimeMs)
	c.signed(&m.FreeBytes)
	list(c, &m.Problems, (*codec).text)
	number(c, &m.Open)
	resultList(c, &m.Connections, func(c *codec, conn *Connection) {
		c.text(&conn.Name)
		c.text(&conn.Addr)
		c.text(&conn.Token)
		c.text(&conn.Protocol)
	})
}
