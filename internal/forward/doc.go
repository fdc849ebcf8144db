// Package forward copies topics from one broker to another, as a member of an
// ordered group on the first. Either may be Weir or Kafka.
//
//	source --runs--> track --> lane --batches--> destination
//	   ^               |         |                    |
//	   '----commits----'         '<------results------'
//
// A track is a partition of the source, and a lane is a partition of the
// destination. A route is one topic's lanes. A run is a few consecutive records.
//
// What must stay true:
//
//   - A track's commit never passes a record that is not on the destination's
//     disk, or in the dead-letter topic.
//   - A batch whose outcome is unknown is sent again unchanged, so that the
//     destination can recognize it.
//   - Tracks and lanes outlive connections and memberships. After a lost link,
//     reading goes on from what was sent, and not from what was committed.
//
// # The map
//
//	config.go, address.go   what to forward, and where
//	forward.go              Run: the tasks, and how they stop
//	side.go                 what a source and a destination must do
//	outage.go               waiting for a side, and saying so once
//	run.go                  records in memory
//	backlog.go              the state that the tasks share, and its bound
//	track.go                what a source tells the backlog, and asks of it
//	route.go                finding or making a topic at the destination
//	lane.go                 cutting batches, and acting on their results
//	sender.go, pace.go      keeping the link full, and no more than full
//	dead_letter.go          records that the destination can never take
//	until_end.go            knowing when the group has reached the ends
//	move_group.go           finding a group's place at the destination
//	weir*.go, kafka*.go     the two kinds of side
package forward
