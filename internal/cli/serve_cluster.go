package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/weirmq/weir/embedded"
	"github.com/weirmq/weir/internal/cluster"
)

// clusterFlags are the flags of `weir serve` that give a node its place in a cluster.
type clusterFlags struct {
	place         cluster.Place
	join, keyFile string
}

func addPlaceFlags(f *pflag.FlagSet, place *cluster.Place) {
	f.StringVar(&place.Peer, "peer", "", "`address` at which the other nodes of a cluster reach this one")
	f.StringVar(&place.Name, "name", "", "this node's `name` in its cluster (default: its peer address)")
}

func (c *clusterFlags) add(f *pflag.FlagSet) {
	addPlaceFlags(f, &c.place)
	f.StringVar(&c.join, "join", "", "peer `addresses` of a cluster to join, separated by commas; ignored once the node has joined")
	f.StringVar(&c.keyFile, "join-key-file", "", "`file` that holds the cluster's join key")
}

func checkPlace(place cluster.Place) error {
	if place.Dir == "" {
		return usagef("--data must not be empty")
	}
	if err := cluster.CheckAddress(place.Peer); err != nil && place.Peer != "" {
		return usagef("--peer: %w", err)
	}
	if err := cluster.CheckName(place.Name); err != nil && place.Name != "" {
		return usagef("--name: %w", err)
	}
	return nil
}

// placeOf checks the flags, and returns what they say of the node that config describes. It checks
// the node's other addresses too, so that a mistake shows before the node has joined.
func (c *clusterFlags) placeOf(config embedded.Config) (cluster.Place, error) {
	place := c.place
	place.Dir, place.Key = config.Dir, c.readKey
	if err := cluster.CheckAddress(config.Advertise); err != nil && config.Advertise != "" {
		return place, usagef("--advertise: %w", err)
	}
	if place.Peer != "" && slices.Contains([]string{config.Listen, config.Metrics, config.Kafka, config.HTTP}, place.Peer) {
		return place, usagef("--peer needs a port of its own, and %s is also an address for clients or metrics", place.Peer)
	}
	if _, err := cluster.ParseJoinKey(c.keyFile); err == nil {
		return place, usagef("--join-key-file takes the name of a file, and not the key itself")
	}
	if (c.join == "") != (c.keyFile == "") {
		return place, usagef("--join and --join-key-file go together")
	}
	for address := range strings.FieldsFuncSeq(c.join, func(r rune) bool { return r == ',' || r == ' ' }) {
		if err := cluster.CheckAddress(address); err != nil {
			return place, usagef("--join: %.200q is not a node's peer address: write HOST:PORT", address)
		}
		place.Join = append(place.Join, address)
	}
	return place, checkPlace(place)
}

func (c *clusterFlags) readKey() (cluster.JoinKey, error) {
	line, err := readFirstLine(c.keyFile, "join key")
	if err != nil {
		return cluster.JoinKey{}, err
	}
	key, err := cluster.ParseJoinKey(line)
	if err != nil {
		return key, fmt.Errorf("--join-key-file %s: %w", c.keyFile, err)
	}
	return key, nil
}
