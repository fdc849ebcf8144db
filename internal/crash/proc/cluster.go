package proc

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
)

// InitCluster makes a stopped broker's directory the first node of a cluster, and returns the join key.
func InitCluster(ctx context.Context, weir, data, name, peer string) ([]byte, error) {
	return output(ctx, weir, "cluster", "init", "--data", data, "--name", name, "--peer", peer)
}

// ClusterStatus is what `weir cluster status` prints.
type ClusterStatus struct {
	Leader string
	Nodes  []struct {
		Name, Role string
		Lag        int64
		Healthy    bool
	}
}

// AskStatus runs `weir cluster status` against a list of addresses.
func AskStatus(ctx context.Context, weir, addrs string) (status ClusterStatus, err error) {
	out, err := output(ctx, weir, "cluster", "status", "-b", addrs, "--format", "json")
	if json.Unmarshal(out, &status) == nil { // an unhealthy cluster has a status too
		return status, nil
	}
	return status, fmt.Errorf("no status in %q: %w", out, err)
}

// output runs a command of weir to its end, and kills it if ctx ends first.
func output(ctx context.Context, weir string, args ...string) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	cmd := command(weir, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })() // which fails if it has just ended
	if err := cmd.Wait(); err != nil {
		return stdout.Bytes(), fmt.Errorf("weir %s %s: %w: %s", args[0], args[1], err, bytes.TrimSpace(stderr.Bytes()))
	}
	return stdout.Bytes(), nil
}
