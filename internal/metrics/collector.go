package metrics

import (
	"math"
	"slices"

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

// collectAlone writes the metrics that are read at each scrape of a broker on one machine.
func collectAlone(out *exposition, b *broker.Broker, s Server) {
	collectBroker(out, b)
	collectServer(out, s, b.Free)
}

// collectBroker writes the series of topics and groups.
func collectBroker(out *exposition, b *broker.Broker) {
	topics := b.Topics()
	collectTopics(out, topics)
	for _, t := range topics {
		out.add(scheduled, float64(b.ScheduledCount(t)), label{"topic", t.Name})
	}
	collectGroups(out, b)
	out.add(damaged, float64(countDamaged(b, topics)))
}

// collectServer writes the series that every process has, whether or not it runs a broker.
func collectServer(out *exposition, s Server, freeBytes func() (int64, error)) {
	out.add(connections, float64(s.Connections()))
	out.add(buffered, float64(s.BufferBytes()))
	out.add(logDropped, float64(DroppedLogLines.Load()))
	if cert := s.Certificate(); cert != nil {
		out.add(expiry, float64(cert.NotAfter.Unix()))
	} else {
		out.add(expiry, math.Inf(1))
	}
	out.add(healthy, oneIf(len(s.Problems()) == 0))
	if free, err := freeBytes(); err == nil { // otherwise it is one of the problems
		out.add(diskFree, float64(free))
	}
}

// collectTopics looks at each partition once. What it keeps meanwhile is bounded by max-partitions.
func collectTopics(out *exposition, topics []*broker.Topic) {
	families := [...]*family{recordsIn, recordsOut, bytesIn, bytesOut, logBytes, logStart, logEnd}
	type row struct {
		topic  string
		index  int32
		values [len(families)]int64
	}
	rows := make([]row, 0, len(topics))
	for _, t := range topics {
		partitions := t.Partitions()
		rows = slices.Grow(rows, len(partitions))
		for _, p := range partitions {
			start, end := p.Range()
			rows = append(rows, row{t.Name, p.Index, [...]int64{
				p.RecordsIn.Load(), p.RecordsOut.Load(), p.BytesIn.Load(), p.BytesOut.Load(), p.Bytes(), start, end,
			}})
		}
	}
	for i, f := range families {
		for _, r := range rows {
			out.add(f, float64(r.values[i]), partitionLabel(r.index), label{"topic", r.topic})
		}
	}
}

func collectGroups(out *exposition, b *broker.Broker) {
	views := viewGroups(b.Groups(), b.Group)
	eachPartition := func(f *family, value func(broker.PartitionView) float64) {
		for g := range views.each(out, false) {
			for _, v := range g.Partitions {
				out.add(f, value(v), label{"group", g.Name}, partitionLabel(v.Partition.Index), label{"topic", v.Partition.Topic.Name})
			}
		}
	}
	for g := range views.each(out, false) {
		out.add(members, float64(len(g.Members)), label{"group", g.Name})
	}
	for g := range views.each(out, false) {
		out.add(rebalances, float64(g.Rebalances), label{"group", g.Name})
	}
	eachPartition(lagRecords, func(v broker.PartitionView) float64 { return float64(v.Lag) })
	eachPartition(lagSeconds, func(v broker.PartitionView) float64 { return b.LagTime(v).Seconds() })
	eachPartition(missed, func(v broker.PartitionView) float64 { return float64(v.Missed) })
	collectQueues(out, views)
}

func collectQueues(out *exposition, views *groupViews) {
	eachQueue := func(write func(q broker.QueueView, group, topic label)) {
		for g := range views.each(out, true) {
			for _, q := range g.Queues {
				write(q, label{"group", g.Name}, label{"topic", q.Topic.Name})
			}
		}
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
