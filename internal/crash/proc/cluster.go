package proc

import (
	"bytes"
	"fmt"
)

// InitCluster makes a stopped broker's directory the first node of a cluster, and returns the join key.
func InitCluster(weir, data, name, peer string) (key []byte, err error) {
	var stderr bytes.Buffer
	cmd := command(weir, "cluster", "init", "--data", data, "--name", name, "--peer", peer)
	cmd.Stderr = &stderr
	if key, err = cmd.Output(); err != nil {
		return nil, fmt.Errorf("weir cluster init: %w: %s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	return key, nil
}
