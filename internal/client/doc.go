// Package client is the machinery behind package weir: connections, retries,
// the producer and the consumers. Package weir declares and documents the public
// types, checks the options, and calls this package.
//
// # The map
//
//	client.go                    Client, and requests on its shared connection
//	of.go                        reaching the Client inside a weir.Client
//	conn.go                      one connection: frames out, answers in
//	conn_caller.go               a caller that reads its own answer
//	conn_dial.go                 dialing, TLS and the hello
//	conn_search.go               finding a live node among several addresses
//	conn_hint.go                 leaving a follower's relay for the leader
//	addresses.go                 the list of addresses, and what is known of them
//	conn_heartbeat.go            noticing a broker that has gone silent
//	conn_link.go                 a bare connection, for the forwarder
//	retry.go, errors.go          when to try again, and what an error means
//	record.go                    records, messages and positions
//	metadata.go                  looking up topics and offsets
//	admin.go, admin_backup.go    administrative requests
//	admin_cluster.go             administering a cluster
//
// A record is produced in this order:
//
//	producer.go                  the producer's state, its start and its stop
//	producer_call.go             Produce: wait for room, queue, wait for the answer
//	producer_async.go            ProduceAsync, its callbacks, and Flush
//	producer_record.go           checking and encoding a record
//	producer_partitioner.go      choosing its partition
//	producer_topic.go            a topic's queues, and the size of its batches
//	producer_partition.go        one partition's queue of batches
//	producer_batch.go            one batch, from open to resolved
//	producer_sender.go           gathering batches into requests
//	producer_metadata.go         following a topic that grows or is replaced
//	producer_receipt.go          telling the caller where each record is
//
// A record is consumed in this order:
//
//	consumer_options.go          what a Read or a Consume is asked to do
//	consumer_fetcher.go          the bytes fetched ahead, for all partitions
//	consumer_fetcher_loop.go     the fetch requests and their answers
//	consumer_cursor.go           decoding one partition
//	consumer_direct.go           Read, which has no group
//	consumer_group.go            Consume, which joins a group and joins again
//	consumer_group_member.go     one membership, from join to leave
//	consumer_group_claim.go      the member's partitions, as assignments change
//	consumer_group_worker.go     calling the handler, and retrying a record
//	consumer_group_handler.go    the handler, and the errors that it may return
//	consumer_group_commit.go     sending commits and releases
//	consumer_group_standby.go    saying that a member has no partition
//	consumer_group_until_end.go  knowing when the whole group is at the end
//	consumer_shared.go           Consume in a shared group, which joins and joins again
//	consumer_shared_session.go   one connection as a worker: deliveries, revocations, its loss
//	consumer_shared_slot.go      calling the handler, and the outcome of each record
//	consumer_shared_answer.go    sending outcomes and asks, and leaving
//	consumer_shared_until_end.go asking what the group has left
//	dead_letter.go               records that have used up their attempts
//	dead_letter_redrive.go       sending those records back
//
// # The boundary with package weir
//
// This package cannot import package weir, and Go does not convert a slice to
// one of another element type. So the functions that carry records take weir's
// types as type parameters (record.go). They read the caller's own slices and
// fill the slices that the caller gets, with no copy in between.
//
// Package weir also owns the type of the errors that callers see, and passes its
// constructor in as [Config.WrapError].
package client
