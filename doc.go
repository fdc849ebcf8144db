// Package weir is the Go client of the Weir message broker.
//
// [Dial] makes a [Client], which is safe for concurrent use, and reconnects and
// retries by itself. With it a program can
//
//   - write records, with [Client.Produce] or [Client.ProduceAsync];
//   - work through them as a member of a group, with [Client.Consume] or
//     [Client.ConsumeBatches];
//   - look at them with no group, with [Client.Read] or [Client.ReadBatches];
//   - manage topics and groups.
//
// Delivery is at least once, and in order within a partition. The package links
// only the standard library. To run a broker inside a program or a test, see
// package [github.com/weirmq/weir/embedded].
package weir
