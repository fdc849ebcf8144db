package wire

// Cluster describes a cluster as its leader sees it.
type Cluster struct {
	ID     string
	Leader string // a node's name
	Term   uint64
	Nodes  []Node
}

// Node is one member of a cluster.
type Node struct {
	ID        uint64
	Name      string
	Address   string // for Weir's clients
	Kafka     string // for Kafka's clients
	Role      string
	Lag       int64 // committed entries that the node has yet to apply
	Reachable bool
	Problems  []string
}

func (m *Cluster) fields(c *codec) {
	c.text(&m.ID)
	c.text(&m.Leader)
	number(c, &m.Term)
	list(c, &m.Nodes, func(c *codec, n *Node) {
		number(c, &n.ID)
		c.text(&n.Name)
		c.text(&n.Address)
		c.text(&n.Kafka)
		c.text(&n.Role)
		number(c, &n.Lag)
		c.flag(&n.Reachable)
		list(c, &n.Problems, (*codec).text)
	})
}

// Findings answers a request to verify a cluster, with an entry for each node.
type Findings struct{ Nodes []Finding }

// Finding is what one node found when it read all its records.
type Finding struct {
	Node    string
	Records int64    // intact
	Damage  []string // all that was found
	Left    []string // the damage that no peer could mend
	Failure string   // why the node could not be checked, or empty
}

func (m *Findings) fields(c *codec) {
	list(c, &m.Nodes, func(c *codec, f *Finding) {
		c.text(&f.Node)
		number(c, &f.Records)
		list(c, &f.Damage, (*codec).text)
		list(c, &f.Left, (*codec).text)
		c.text(&f.Failure)
	})
}

// AskKey asks for a cluster's join key.
type AskKey struct {
	Rotate bool // first replace the key's secret
}

func (m *AskKey) fields(c *codec) { c.flag(&m.Rotate) }

// Key answers AskKey.
type Key struct{ Key string }

func (m *Key) fields(c *codec) { c.text(&m.Key) }
