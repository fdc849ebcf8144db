package metrics

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weirmq/weir/internal/broker"
)

// family is a metric whose values are read at each scrape.
type family struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func gauge(name, help string, labels ...string) family {
	return family{prometheus.NewDesc(name, help, labels, nil), prometheus.GaugeValue}
}

func counter(name, help string, labels ...string) family {
	return family{prometheus.NewDesc(name, help, labels, nil), prometheus.CounterValue}
}

var (
	recordsIn  = counter("weir_records_in_total", "Records acknowledged to producers.", "topic", "partition")
	recordsOut = counter("weir_records_out_total", "Records sent to consumers.", "topic", "partition")
	bytesIn    = counter("weir_bytes_in_total", "Bytes of batches acknowledged to producers.", "topic", "partition")
	bytesOut   = counter("weir_bytes_out_total", "Bytes of batches sent to consumers.", "topic", "partition")
	logBytes   = gauge("weir_log_bytes", "Size of the partition's segments.", "topic", "partition")
	logStart   = gauge("weir_log_start_offset", "Offset of the oldest retained record.", "topic", "partition")
	logEnd     = gauge("weir_log_end_offset", "One past the offset of the last synced record.", "topic", "partition")

	lagRecords = gauge("weir_group_lag_records", "Retained records that the group has yet to commit.", "group", "topic", "partition")
	lagSeconds = gauge("weir_group_lag_seconds", "Age of the oldest record that the group has yet to commit.", "group", "topic", "partition")
	missed     = counter("weir_group_missed_records_total", "Records that went before the group read them.", "group", "topic", "partition")
	members    = gauge("weir_group_members", "Members of the group.", "group")
	rebalances = counter("weir_group_rebalances_total", "Changes of the group's assignment.", "group")

	diskFree    = gauge("weir_disk_free_bytes", "Room left on the data directory's disk.")
	damaged     = gauge("weir_damaged_partitions", "Partitions in which damage has been found. An unreadable topic counts as one.")
	connections = gauge("weir_connections", "Open connections of clients.")
	healthy     = gauge("weir_healthy", "1 if /healthz answers 200, and otherwise 0.")
)

type collector struct {
	broker *broker.Broker
	server Server
}

// Describe says nothing, as which families there are depends on what the broker holds.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	b, out := c.broker, scrape(metrics)
	out.topics(b)
	out.groups(b)
	out.add(connections, float64(c.server.Connections()))
	if len(c.server.Problems()) == 0 {
		out.add(healthy, 1)
	} else {
		out.add(healthy, 0)
	}
	if free, err := b.Free(); err == nil { // otherwise it is one of the problems
		out.add(diskFree, float64(free))
	}
}

type scrape chan<- prometheus.Metric

func (s scrape) add(f family, value float64, labels ...string) {
	m, err := prometheus.NewConstMetric(f.desc, f.kind, value, labels...)
	if err != nil {
		m = prometheus.NewInvalidMetric(f.desc, err)
	}
	s <- m
}

func (s scrape) topics(b *broker.Broker) {
	harmed := min(1, len(b.CommitDamage()))
	for _, t := range b.Topics() {
		if t.Damage != nil {
			harmed++
		}
		for _, p := range t.Partitions() {
			labels := []string{t.Name, strconv.Itoa(int(p.Index))}
			start, end := p.Range()
			s.add(recordsIn, float64(p.RecordsIn.Load()), labels...)
			s.add(recordsOut, float64(p.RecordsOut.Load()), labels...)
			s.add(bytesIn, float64(p.BytesIn.Load()), labels...)
			s.add(bytesOut, float64(p.BytesOut.Load()), labels...)
			s.add(logBytes, float64(p.Bytes()), labels...)
			s.add(logStart, float64(start), labels...)
			s.add(logEnd, float64(end), labels...)
			harmed += min(1, len(p.Damage()))
		}
	}
	s.add(damaged, float64(harmed))
}

func (s scrape) groups(b *broker.Broker) {
	for _, name := range b.Groups() {
		g, err := b.Group(name)
		if err != nil { // deleted just now
			continue
		}
		s.add(members, float64(len(g.Members)), name)
		s.add(rebalances, float64(g.Rebalances), name)
		for _, v := range g.Partitions {
			labels := []string{name, v.Partition.Topic.Name, strconv.Itoa(int(v.Partition.Index))}
			s.add(lagRecords, float64(v.Lag), labels...)
			s.add(lagSeconds, b.LagTime(v).Seconds(), labels...)
			s.add(missed, float64(v.Missed), labels...)
		}
	}
}
