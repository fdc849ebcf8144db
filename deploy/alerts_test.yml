# promtool test rules deploy/alerts_test.yml
# Each rule gets a series that must fire ("bad") and one that must not.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="weir",instance="bad"}', values: 0x70}
      - {series: 'up{job="weir",instance="good"}', values: 1x70}
      - {series: 'up{job="other",instance="good"}', values: 0x70}
      - {series: 'weir_healthy{instance="bad"}', values: 0x70}
      - {series: 'weir_healthy{instance="good"}', values: 1x70}
      - {series: 'weir_damaged_partitions{instance="bad"}', values: 2x70}
      - {series: 'weir_damaged_partitions{instance="good"}', values: 0x70}
      - {series: 'weir_disk_free_bytes{instance="bad"}', values: 1000-10x70}
      - {series: 'weir_disk_free_bytes{instance="good"}', values: 1000-1x70}
      - {series: 'weir_fsync_duration_seconds_bucket{instance="bad",le="0.25"}', values: 0+90x70}
      - {series: 'weir_fsync_duration_seconds_bucket{instance="bad",le="1"}', values: 0+100x70}
      - {series: 'weir_fsync_duration_seconds_bucket{instance="bad",le="+Inf"}', values: 0+100x70}
      - {series: 'weir_fsync_duration_seconds_bucket{instance="good",le="0.25"}', values: 0+100x70}
      - {series: 'weir_fsync_duration_seconds_bucket{instance="good",le="+Inf"}', values: 0+100x70}
      - {series: 'weir_group_lag_seconds{group="bad",topic="t",partition="0"}', values: 0x70}
      - {series: 'weir_group_lag_seconds{group="bad",topic="t",partition="1"}', values: 0+60x70}
      - {series: 'weir_group_lag_seconds{group="good",topic="t",partition="0"}', values: 200x70}
      - {series: 'weir_group_missed_records_total{group="bad",topic="t",partition="0"}', values: 0x55 7x15}
      - {series: 'weir_group_missed_records_total{group="good",topic="t",partition="0"}', values: 7x70}
      - {series: 'weir_group_dead_letters_total{group="bad",topic="t"}', values: 0x55 1x15}
      - {series: 'weir_group_dead_letters_total{group="bad-from-the-first",topic="t"}', values: _x55 1x15}
      - {series: 'weir_group_dead_letters_total{group="bad-after-a-restart",topic="t"}', values: 7x55 1x15}
      - {series: 'weir_group_dead_letters_total{group="good",topic="t"}', values: 7x70}
      - {series: 'weir_group_dead_letters_total{group="good-and-new",topic="t"}', values: _x55 0x15}
      - {series: 'weir_group_dead_letters_total{group="good-after-a-gap",topic="t"}', values: 7x30 _x20 7x20}
      - {series: 'weir_group_pending_records{group="bad",state="failed",topic="t"}', values: 1x70}
      - {series: 'weir_group_pending_records{group="good",state="failed",topic="t"}', values: 0x58 1x12}
      - {series: 'weir_group_pending_records{group="good",state="waiting",topic="t"}', values: 9x70}
      - {series: 'weir_group_rebalances_total{group="bad"}', values: 0+5x70}
      - {series: 'weir_group_rebalances_total{group="good"}', values: 0x55 50x15}
      - {series: 'process_open_fds{job="weir",instance="bad"}', values: 900x70}
      - {series: 'process_max_fds{job="weir",instance="bad"}', values: 1000x70}
      - {series: 'process_open_fds{job="weir",instance="good"}', values: 100x70}
      - {series: 'process_max_fds{job="weir",instance="good"}', values: 1000x70}
      - {series: 'weir_tls_certificate_expiry_timestamp_seconds{instance="bad"}', values: 1000000x70}
      - {series: 'weir_tls_certificate_expiry_timestamp_seconds{instance="good"}', values: 2000000x70}
      - {series: 'weir_tls_certificate_expiry_timestamp_seconds{instance="plain"}', values: +Inf+0x70}
      - {series: 'weir_log_lines_dropped_total{instance="bad"}', values: 0+5x70}
      - {series: 'weir_log_lines_dropped_total{instance="good"}', values: 9x70}
    promql_expr_test:
      - expr: count by (alertname, instance, group) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="WeirDown",instance="bad"}', value: 1}
          - {labels: '{alertname="WeirUnhealthy",instance="bad"}', value: 1}
          - {labels: '{alertname="WeirDamage",instance="bad"}', value: 1}
          - {labels: '{alertname="WeirDiskFilling",instance="bad"}', value: 1}
          - {labels: '{alertname="WeirSlowDisk",instance="bad"}', value: 1}
          - {labels: '{alertname="WeirGroupBehind",group="bad"}', value: 1}
          - {labels: '{alertname="WeirGroupMissedRecords",group="bad"}', value: 1}
          - {labels: '{alertname="WeirDeadLetters",group="bad"}', value: 1}
          - {labels: '{alertname="WeirDeadLetters",group="bad-from-the-first"}', value: 1}
          - {labels: '{alertname="WeirDeadLetters",group="bad-after-a-restart"}', value: 1}
          - {labels: '{alertname="WeirFailedRecords",group="bad"}', value: 1}
          - {labels: '{alertname="WeirGroupUnstable",group="bad"}', value: 1}
          - {labels: '{alertname="WeirDescriptorsLow",instance="bad"}', value: 1}
          - {labels: '{alertname="WeirCertificateExpiring",instance="bad"}', value: 1}
          - {labels: '{alertname="WeirLogLinesDropped",instance="bad"}', value: 1}
    alert_rule_test:
      - alertname: WeirGroupBehind
        eval_time: 1h
        exp_alerts:
          - exp_labels: {severity: warning, group: bad, topic: t}
            exp_annotations: {summary: group bad is over 5 minutes behind in t}

  - interval: 1m
    input_series:
      - {series: 'weir_cluster_has_leader{instance="bad"}', values: 0x70}
      - {series: 'weir_cluster_has_leader{instance="good-in-an-election"}', values: 1x59 0 1x10}
      - {series: 'weir_cluster_voters{instance="bad"}', values: 3x70}
      - {series: 'weir_cluster_reachable_voters{instance="bad"}', values: 2x70}
      - {series: 'weir_cluster_voters{instance="bad-never-grown"}', values: 1x70}
      - {series: 'weir_cluster_reachable_voters{instance="bad-never-grown"}', values: 1x70}
      - {series: 'weir_cluster_voters{instance="good"}', values: 3x70}
      - {series: 'weir_cluster_reachable_voters{instance="good"}', values: 3x70}
      - {series: 'weir_cluster_voters{instance="good-with-five"}', values: 5x70}
      - {series: 'weir_cluster_reachable_voters{instance="good-with-five"}', values: 4x70}
      - {series: 'weir_cluster_voters{instance="good-follower"}', values: 3x70}
      - {series: 'weir_cluster_node_healthy{node="bad"}', values: 0x70}
      - {series: 'weir_cluster_node_healthy{node="good-in-a-reboot"}', values: 1x57 0x3 1x10}
      - {series: 'weir_cluster_node_lag_entries{node="bad"}', values: 0+100x70}
      - {series: 'weir_cluster_node_lag_entries{node="good"}', values: 20x70}
      - {series: 'weir_cluster_leader_changes_total{instance="bad"}', values: 0+1x70}
      - {series: 'weir_cluster_leader_changes_total{instance="good"}', values: 1x55 4x15}
    promql_expr_test:
      - expr: count by (alertname, instance, node) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="WeirClusterNoLeader",instance="bad"}', value: 1}
          - {labels: '{alertname="WeirClusterNoSpareVoter",instance="bad"}', value: 1}
          - {labels: '{alertname="WeirClusterNoSpareVoter",instance="bad-never-grown"}', value: 1}
          - {labels: '{alertname="WeirClusterNodeUnhealthy",node="bad"}', value: 1}
          - {labels: '{alertname="WeirClusterNodeBehind",node="bad"}', value: 1}
          - {labels: '{alertname="WeirClusterLeaderUnstable",instance="bad"}', value: 1}
