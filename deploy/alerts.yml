# Example rules for Prometheus. They expect the broker's scrape job to be
# called "weir". docs/operations.md says what to do about each.
groups:
  - name: weir
    rules:
      - alert: WeirDown
        expr: up{job="weir"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      - alert: WeirUnhealthy
        expr: weir_healthy == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is unhealthy: weir health names the cause"

      - alert: WeirDamage
        expr: weir_damaged_partitions > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value }} damaged partition(s)"

      - alert: WeirDiskFilling
        expr: predict_linear(weir_disk_free_bytes[1h], 6 * 3600) < 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "the disk of {{ $labels.instance }} will be full within 6 hours"

      - alert: WeirSlowDisk
        expr: histogram_quantile(0.99, rate(weir_fsync_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "one fsync in a hundred on {{ $labels.instance }} takes over 250 ms"

      - alert: WeirGroupBehind
        expr: max without (partition) (weir_group_lag_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "group {{ $labels.group }} is over 5 minutes behind in {{ $labels.topic }}"

      - alert: WeirGroupMissedRecords
        expr: sum without (partition) (increase(weir_group_missed_records_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "records of {{ $labels.topic }} expired before group {{ $labels.group }} read them"

      # increase() misses what a series had counted before it was first scraped.
      - alert: WeirDeadLetters
        expr: >-
          increase(weir_group_dead_letters_total[15m]) > 0
          or (weir_group_dead_letters_total > 0 unless last_over_time(weir_group_dead_letters_total[1h] offset 15m))
        labels: {severity: warning}
        annotations:
          summary: "group {{ $labels.group }} sent records of {{ $labels.topic }} to its dead-letter topic"

      - alert: WeirFailedRecords
        expr: weir_group_pending_records{state="failed"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "group {{ $labels.group }} has {{ $value }} failed record(s) in {{ $labels.topic }}: weir group pending says why"

      - alert: WeirGroupUnstable
        expr: increase(weir_group_rebalances_total[10m]) > 20
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "members of group {{ $labels.group }} keep coming and going"

      - alert: WeirDescriptorsLow
        expr: process_open_fds{job="weir"} / process_max_fds > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has used over 80% of its file descriptors"

      - alert: WeirCertificateExpiring
        expr: weir_tls_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "the TLS certificate of {{ $labels.instance }} expires within 14 days"

      - alert: WeirLogLinesDropped
        expr: increase(weir_log_lines_dropped_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is dropping lines of its log, as nothing reads them"

  # A broker on one machine has none of these series.
  - name: weir-cluster
    rules:
      - alert: WeirClusterNoLeader
        expr: weir_cluster_has_leader == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} knows of no leader, and serves no client"

      - alert: WeirClusterNoSpareVoter
        expr: weir_cluster_reachable_voters <= floor(weir_cluster_voters / 2) + 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "the cluster that {{ $labels.instance }} leads will stop if it loses one more voter"

      - alert: WeirClusterNodeUnhealthy
        expr: weir_cluster_node_healthy == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "node {{ $labels.node }} is down or unhealthy: weir cluster status names the cause"

      - alert: WeirClusterNodeBehind
        expr: weir_cluster_node_lag_entries > 1000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "node {{ $labels.node }} is {{ $value }} entries behind the leader"

      # To restart three nodes in turn takes up to three changes.
      - alert: WeirClusterLeaderUnstable
        expr: increase(weir_cluster_leader_changes_total[15m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has seen the leader change over 5 times in 15 minutes"
