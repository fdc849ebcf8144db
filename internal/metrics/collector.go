package metrics

import (
	"math"

	"github.com/weirmq/weir/internal/broker"
)

var (
	recordsIn  = counter("weir_records_in_total", "Records acknowledged to producers.")
	recordsOut = counter("weir_records_out_total", "Records sent to consumers.")
	bytesIn    = counter("weir_bytes_in_total", "Bytes of batches acknowledged to producers.")
	bytesOut   = counter("weir_bytes_out_total", "Bytes of batches sent to consumers.")
	logBytes   = gauge("weir_log_bytes", "Size of the partition's segments.")
	logStart   = gauge("weir_log_start_offset", "Offset of the oldest retained record.")
	logEnd     = gauge("weir_log_end_offset", "One past the offset of the last synced record.")
	scheduled  = gauge("weir_scheduled_records", "Scheduled records that wait to be appended to the topic.")

	lagRecords = gauge("weir_group_lag_records", "Retained records that the group has yet to commit.")
	lagSeconds = gauge("weir_group_lag_seconds", "Age of the oldest record that the group has yet to commit.")
	missed     = counter("weir_group_missed_records_total", "Records that went before the group read them.")
	members    = gauge("weir_group_members", "Members of the group.")
	rebalances = counter("weir_group_rebalances_total", "Changes of the group's assignment.")

	pending     = gauge("weir_group_pending_records", "A shared group's records that are running, waiting for another attempt, or failed.")
	failures    = counter("weir_group_failures_total", "Attempts of a shared group that failed or lost their lease.")
	deadLetters = counter("weir_group_dead_letters_total", "Records that a shared group sent to its dead-letter topic.")

	diskFree    = gauge("weir_disk_free_bytes", "Room left on the data directory's disk.")
	damaged     = gauge("weir_damaged_partitions", "Partitions in which damage has been found. An unreadable topic counts as one.")
	connections = gauge("weir_connections", "Open connections of clients.")
	buffered    = gauge("weir_buffer_bytes", "Memory that requests and replies are charged with, against max-buffer-bytes.")
	expiry      = gauge("weir_tls_certificate_expiry_timestamp_seconds", "When the certificate expires, or +Inf without TLS.")
	logDropped  = counter("weir_log_lines_dropped_total", "Lines of the broker's own log that were dropped because stderr did not take them.")
	healthy     = gauge("weir_healthy", "1 if /healthz answers 200, and otherwise 0.")
)

// collect writes the metrics that are read from the broker at each scrape.
func collect(out *exposition, b *broker.Broker, s Server) {
	topics := b.Topics()
	collectTopics(out, topics)
	for _, t := range topics {
		out.add(scheduled, float64(b.ScheduledCount(t)), label{"topic", t.Name})
	}
	collectGroups(out, b)
	out.add(damaged, float64(countDamaged(b, topics)))
	out.add(connections, float64(s.Connections()))
	out.add(buffered, float64(s.BufferBytes()))
	out.add(logDropped, float64(DroppedLogLines.Load()))
	if cert := s.Certificate(); cert != nil {
		out.add(expiry, float64(cert.NotAfter.Unix()))
	} else {
		out.add(expiry, math.Inf(1))
	}
	if len(s.Problems()) == 0 {
		out.add(healthy, 1)
	} else {
		out.add(healthy, 0)
	}
	if free, err := b.Free(); err == nil { // otherwise it is one of the problems
		out.add(diskFree, float64(free))
	}
}

func collectTopics(out *exposition, topics []*broker.Topic) {
	each := func(f *family, value func(*broker.Partition) int64) {
		for _, t := range topics {
			for _, p := range t.Partitions() {
				out.add(f, float64(value(p)), partitionLabel(p.Index), label{"topic", t.Name})
			}
		}
	}
	each(recordsIn, func(p *broker.Partition) int64 { return p.RecordsIn.Load() })
	each(recordsOut, func(p *broker.Partition) int64 { return p.RecordsOut.Load() })
	each(bytesIn, func(p *broker.Partition) int64 { return p.BytesIn.Load() })
	each(bytesOut, func(p *broker.Partition) int64 { return p.BytesOut.Load() })
	each(logBytes, func(p *broker.Partition) int64 { return p.Bytes() })
	each(logStart, func(p *broker.Partition) int64 {
		start, _ := p.Range()
		return start
	})
	each(logEnd, func(p *broker.Partition) int64 {
		_, end := p.Range()
		return end
	})
}

// collectGroups looks at each group once for each family, since a family's series
// must stand together, and to keep every group's view would take too much memory.
func collectGroups(out *exposition, b *broker.Broker) {
	names := b.Groups()
	eachGroup := func(write func(broker.GroupView)) { viewGroups(out, b, names, write) }
	eachPartition := func(f *family, value func(broker.PartitionView) float64) {
		eachGroup(func(g broker.GroupView) {
			for _, v := range g.Partitions {
				out.add(f, value(v), label{"group", g.Name}, partitionLabel(v.Partition.Index), label{"topic", v.Partition.Topic.Name})
			}
		})
	}
	var shared []string
	eachGroup(func(g broker.GroupView) {
		out.add(members, float64(len(g.Members)), label{"group", g.Name})
		if g.Shared {
			shared = append(shared, g.Name)
		}
	})
	eachGroup(func(g broker.GroupView) { out.add(rebalances, float64(g.Rebalances), label{"group", g.Name}) })
	eachPartition(lagRecords, func(v broker.PartitionView) float64 { return float64(v.Lag) })
	eachPartition(lagSeconds, func(v broker.PartitionView) float64 { return b.LagTime(v).Seconds() })
	eachPartition(missed, func(v broker.PartitionView) float64 { return float64(v.Missed) })
	collectQueues(out, b, shared)
}

func collectQueues(out *exposition, b *broker.Broker, groups []string) {
	eachQueue := func(write func(q broker.QueueView, group, topic label)) {
		viewGroups(out, b, groups, func(g broker.GroupView) {
			for _, q := range g.Queues {
				write(q, label{"group", g.Name}, label{"topic", q.Topic.Name})
			}
		})
	}
	eachQueue(func(q broker.QueueView, group, topic label) {
		out.add(pending, float64(q.Running), group, label{"state", "running"}, topic)
		out.add(pending, float64(q.Waiting), group, label{"state", "waiting"}, topic)
		out.add(pending, float64(q.Failed), group, label{"state", "failed"}, topic)
	})
	eachQueue(func(q broker.QueueView, group, topic label) { out.add(failures, float64(q.Failures), group, topic) })
	eachQueue(func(q broker.QueueView, group, topic label) {
		out.add(deadLetters, float64(q.DeadLetters), group, topic)
	})
}

// viewGroups calls write with each named group, until the scraper has gone.
func viewGroups(out *exposition, b *broker.Broker, names []string, write func(broker.GroupView)) {
	for _, name := range names {
		if out.failed() {
			return
		}
		if g, err := b.Group(name); err == nil { // or else deleted just now
			write(g)
		}
	}
}

func countDamaged(b *broker.Broker, topics []*broker.Topic) int {
	count := min(1, len(b.CommitDamage())) + min(1, len(b.ScheduledDamage()))
	for _, t := range topics {
		if t.Damage != nil {
			count++
		}
		for _, p := range t.Partitions() {
			count += min(1, len(p.Damage()))
		}
	}
	return count
}
