package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/limits"
)

// The limits of a request's frame. Decoded, a request can be many times larger.
const (
	tiny    = limits.SmallFrame - 4
	listing = 512 << 10 // room to name each of 10,000 partitions
	records = 0         // the limit follows from the broker's
)

// What a request is charged with, before that memory is allocated.
const (
	// decodedBytes is the most that one byte of a request takes, to decode and to
	// answer. kmsg believes any count for which there is a byte to each entry.
	decodedBytes = 128
	// listedBytes is what a reply spends on a topic, partition or group that the request did not name.
	listedBytes = 256
)

// api is one kind of request.
type api struct {
	name     string // in logs and metrics
	min, max int16
	frame    int
	serve    handler
}

// A handler replies to a request, or returns the error that ends the connection.
type handler func(c *conn, body []byte) error

// apis stops short of every version with compact fields, but for ApiVersions.
// That leaves one form of header, and all clients still speak these versions.
var apis map[kmsg.Key]api

// A literal would refer to itself, through apiVersions.
func init() {
	apis = map[kmsg.Key]api{
		kmsg.Produce:          {"produce", 3, 7, records, (*conn).produce},
		kmsg.Fetch:            {"fetch", 4, 10, listing, decoding((*conn).fetch)},
		kmsg.ListOffsets:      {"list_offsets", 1, 4, listing, answering((*conn).listOffsets)},
		kmsg.Metadata:         {"metadata", 0, 7, listing, answering((*conn).metadata)},
		kmsg.OffsetCommit:     {"offset_commit", 2, 7, listing, answering((*conn).offsetCommit)},
		kmsg.OffsetFetch:      {"offset_fetch", 1, 5, listing, answering((*conn).offsetFetch)},
		kmsg.FindCoordinator:  {"find_coordinator", 0, 2, tiny, answering((*conn).findCoordinator)},
		kmsg.JoinGroup:        {"join_group", 0, 5, listing, answering((*conn).joinGroup)},
		kmsg.Heartbeat:        {"heartbeat", 0, 3, tiny, answering((*conn).heartbeat)},
		kmsg.LeaveGroup:       {"leave_group", 0, 3, tiny, answering((*conn).leaveGroup)},
		kmsg.SyncGroup:        {"sync_group", 0, 3, tiny, answering((*conn).syncGroup)},
		kmsg.DescribeGroups:   {"describe_groups", 0, 2, listing, answering((*conn).describeGroups)},
		kmsg.ListGroups:       {"list_groups", 0, 2, tiny, answering((*conn).listGroups)},
		kmsg.SASLHandshake:    {"sasl_handshake", 0, 1, tiny, decoding((*conn).saslHandshake)},
		kmsg.ApiVersions:      {"api_versions", 0, 3, tiny, (*conn).apiVersions},
		kmsg.CreateTopics:     {"create_topics", 2, 4, listing, answering((*conn).createTopics)},
		kmsg.DeleteTopics:     {"delete_topics", 1, 3, listing, answering((*conn).deleteTopics)},
		kmsg.InitProducerID:   {"init_producer_id", 0, 1, tiny, answering((*conn).initProducerID)},
		kmsg.SASLAuthenticate: {"sasl_authenticate", 0, 1, tiny, decoding((*conn).saslAuthenticate)},
		kmsg.DeleteGroups:     {"delete_groups", 0, 1, listing, answering((*conn).deleteGroups)},

		kmsg.DescribeConfigs:         {"describe_configs", 0, 3, listing, answering((*conn).describeConfigs)},
		kmsg.AlterConfigs:            {"alter_configs", 0, 1, listing, answering((*conn).alterConfigs)},
		kmsg.IncrementalAlterConfigs: {"incremental_alter_configs", 0, 0, listing, answering((*conn).incrementalAlterConfigs)},
		kmsg.CreatePartitions:        {"create_partitions", 0, 1, listing, answering((*conn).createPartitions)},
		kmsg.DeleteRecords:           {"delete_records", 0, 1, listing, answering((*conn).deleteRecords)},
	}
}

type request[R any] interface {
	*R
	kmsg.Request
}

// decoding makes a handler of a function that takes a decoded request, whose
// byte slices are good only until it returns.
func decoding[R any, P request[R]](serve func(*conn, P) error) handler {
	return func(c *conn, body []byte) error {
		if !c.reserve(decodedBytes * len(body)) {
			return c.Context().Err()
		}
		req := P(new(R))
		req.SetVersion(c.version)
		if err := req.ReadFrom(body); err != nil {
			return c.malformed()
		}
		return serve(c, req)
	}
}

// answering makes a handler of a function that has a reply, unless reserve has failed.
func answering[R any, P request[R]](serve func(*conn, P) kmsg.Response) handler {
	return decoding(func(c *conn, req P) error {
		resp := serve(c, req)
		if resp == nil {
			return c.Context().Err()
		}
		return c.reply(resp)
	})
}
