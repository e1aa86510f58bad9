# Run by scripts/test-monitoring. Each alert has cases that fire and cases that stay quiet.
rule_files: [../../packaging/monitoring/alerts.yml]
evaluation_interval: 1m

tests:
  - name: a server that stays down, but not a restart or another program
    interval: 1m
    input_series:
      - {series: 'up{job="bloomsrv",instance="a"}', values: 1 1 0x10}
      - {series: 'up{job="bloomsrv",instance="restarted"}', values: 1 1 1 1 0 1x8}
      - {series: 'up{job="node",instance="other"}', values: 0x12}
    alert_rule_test:
      - {alertname: BloomsrvDown, eval_time: 3m, exp_alerts: []}
      - alertname: BloomsrvDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: bloomsrv, instance: a}
            exp_annotations:
              summary: a cannot be scraped.
              description: Check that it runs, and that Prometheus's token has the right to read.

  - name: the last target vanishes
    interval: 1m
    input_series:
      - {series: 'up{job="prod-bloomsrv",instance="a"}', values: 1x10 stale}
      - {series: 'up{job="node",instance="other"}', values: 1x20}
    alert_rule_test:
      - {alertname: BloomsrvMissing, eval_time: 10m, exp_alerts: []}
      - alertname: BloomsrvMissing
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Prometheus has no bloomsrv to scrape.
              description: Check its service discovery, and that the job's name contains bloomsrv.

  - name: a server that stays unready, but not one that is starting
    interval: 1m
    input_series:
      - {series: 'bloomsrv_ready{instance="a"}', values: 1 1 0x10}
      - {series: 'bloomsrv_ready{instance="starting"}', values: 0 0 1x10}
    alert_rule_test:
      - {alertname: BloomsrvNotReady, eval_time: 1m, exp_alerts: []}
      - {alertname: BloomsrvNotReady, eval_time: 3m, exp_alerts: []}
      - alertname: BloomsrvNotReady
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: a is not ready.
              description: GET /readyz gives the reason, such as a full disk or a lost database.

  - name: one refused add, until five minutes have passed
    interval: 1m
    input_series:
      - {series: 'bloomsrv_adds_total{instance="a",result="refused"}', values: 0x4 1x20}
      - {series: 'bloomsrv_adds_total{instance="a",result="new"}', values: 0+100x25}
    alert_rule_test:
      - {alertname: BloomsrvRefusingAdds, eval_time: 4m, exp_alerts: []}
      - alertname: BloomsrvRefusingAdds
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, result: refused}
            exp_annotations:
              summary: a has refused to add items.
              description: Look for a full filter in bloomsrv_filter_adds_total, then check memory and disk.
      - {alertname: BloomsrvRefusingAdds, eval_time: 12m, exp_alerts: []}

  - name: a fixed filter that fills, but not one that grows or is frozen
    interval: 1m
    input_series:
      - {series: 'bloomsrv_filter_fill_ratio{instance="a",filter="tight"}', values: 0.5x4 0.95x10}
      - {series: 'bloomsrv_filter_fixed{instance="a",filter="tight"}', values: 1x15}
      - {series: 'bloomsrv_filter_fill_ratio{instance="a",filter="roomy"}', values: 0.5x15}
      - {series: 'bloomsrv_filter_fixed{instance="a",filter="roomy"}', values: 1x15}
      - {series: 'bloomsrv_filter_fill_ratio{instance="a",filter="growing"}', values: 0.99x15}
      - {series: 'bloomsrv_filter_fixed{instance="a",filter="growing"}', values: 0x15}
      - {series: 'bloomsrv_filter_fill_ratio{instance="a",filter="frozen"}', values: 1x15}
      - {series: 'bloomsrv_filter_fixed{instance="a",filter="frozen"}', values: 0x15}
    alert_rule_test:
      - {alertname: BloomsrvFilterNearlyFull, eval_time: 9m, exp_alerts: []}
      - alertname: BloomsrvFilterNearlyFull
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, filter: tight}
            exp_annotations:
              summary: tight on a is 95% full.
              description: It does not grow, so it will refuse new items. Rebuild it with a larger item_count.

  - name: a Bloom filter above its target, but none from RedisBloom
    interval: 1m
    input_series:
      - {series: 'bloomsrv_filter_info{instance="a",filter="over",kind="bloom"}', values: 1x20}
      - {series: 'bloomsrv_filter_false_positive_ratio{instance="a",filter="over"}', values: 0.02x20}
      - {series: 'bloomsrv_filter_target_false_positive_ratio{instance="a",filter="over"}', values: 0.01x20}
      - {series: 'bloomsrv_filter_info{instance="a",filter="at",kind="bloom"}', values: 1x20}
      - {series: 'bloomsrv_filter_false_positive_ratio{instance="a",filter="at"}', values: 0.01x20}
      - {series: 'bloomsrv_filter_target_false_positive_ratio{instance="a",filter="at"}', values: 0.01x20}
      - {series: 'bloomsrv_filter_info{instance="a",filter="imported",kind="redisbloom"}', values: 1x20}
      - {series: 'bloomsrv_filter_false_positive_ratio{instance="a",filter="imported"}', values: 0.05x20}
      - {series: 'bloomsrv_filter_target_false_positive_ratio{instance="a",filter="imported"}', values: 0.01x20}
      - {series: 'bloomsrv_filter_info{instance="a",filter="imported-cuckoo",kind="cuckoo"}', values: 1x20}
      - {series: 'bloomsrv_filter_false_positive_ratio{instance="a",filter="imported-cuckoo"}', values: 0.01x20}
      - {series: 'bloomsrv_filter_target_false_positive_ratio{instance="a",filter="imported-cuckoo"}', values: 1e-11x20}
    alert_rule_test:
      - {alertname: BloomsrvRateAboveTarget, eval_time: 14m, exp_alerts: []}
      - alertname: BloomsrvRateAboveTarget
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, filter: over}
            exp_annotations:
              summary: over on a is above its target false-positive rate.
              description: This kind of filter should never be. Rebuild it from its items, and report the fault.

  - name: a cuckoo filter that was not imported
    interval: 1m
    input_series:
      - {series: 'bloomsrv_filter_info{instance="a",filter="over",kind="cuckoo"}', values: 1x20}
      - {series: 'bloomsrv_filter_false_positive_ratio{instance="a",filter="over"}', values: 0.02x20}
      - {series: 'bloomsrv_filter_target_false_positive_ratio{instance="a",filter="over"}', values: 0.01x20}
    alert_rule_test:
      - alertname: BloomsrvRateAboveTarget
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, filter: over}
            exp_annotations:
              summary: over on a is above its target false-positive rate.
              description: This kind of filter should never be. Rebuild it from its items, and report the fault.

  - name: a redisbloom filter far above its target, but not a little
    interval: 1m
    input_series:
      - {series: 'bloomsrv_filter_info{instance="a",filter="far",kind="redisbloom"}', values: 1x20}
      - {series: 'bloomsrv_filter_false_positive_ratio{instance="a",filter="far"}', values: 0.05x20}
      - {series: 'bloomsrv_filter_target_false_positive_ratio{instance="a",filter="far"}', values: 0.01x20}
      - {series: 'bloomsrv_filter_info{instance="a",filter="near",kind="redisbloom"}', values: 1x20}
      - {series: 'bloomsrv_filter_false_positive_ratio{instance="a",filter="near"}', values: 0.015x20}
      - {series: 'bloomsrv_filter_target_false_positive_ratio{instance="a",filter="near"}', values: 0.01x20}
      - {series: 'bloomsrv_filter_info{instance="a",filter="own",kind="bloom"}', values: 1x20}
      - {series: 'bloomsrv_filter_false_positive_ratio{instance="a",filter="own"}', values: 0.05x20}
      - {series: 'bloomsrv_filter_target_false_positive_ratio{instance="a",filter="own"}', values: 0.01x20}
      - {series: 'bloomsrv_filter_info{instance="a",filter="imported-cuckoo",kind="cuckoo"}', values: 1x20}
      - {series: 'bloomsrv_filter_false_positive_ratio{instance="a",filter="imported-cuckoo"}', values: 0.01x20}
      - {series: 'bloomsrv_filter_target_false_positive_ratio{instance="a",filter="imported-cuckoo"}', values: 1e-11x20}
    alert_rule_test:
      - {alertname: BloomsrvImportedRateHigh, eval_time: 14m, exp_alerts: []}
      - alertname: BloomsrvImportedRateHigh
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: info, instance: a, filter: far}
            exp_annotations:
              summary: far on a has over twice its target false-positive rate.
              description: RedisBloom's layout allows this. Rebuild it from its items to get a rate that holds.

  - name: memory at 95%, but not at 80%
    interval: 1m
    input_series:
      - {series: 'bloomsrv_memory_used_bytes{instance="a"}', values: 800x9 950x10}
      - {series: 'bloomsrv_memory_limit_bytes{instance="a"}', values: 1000x20}
    alert_rule_test:
      - {alertname: BloomsrvMemoryNearLimit, eval_time: 9m, exp_alerts: []}
      - alertname: BloomsrvMemoryNearLimit
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a uses 95% of its memory limit.
              description: At the limit no filter can be created or grow. Delete filters, or raise --max-memory.

  - name: snapshots that keep failing, but not one failure
    interval: 1m
    input_series:
      - {series: 'bloomsrv_snapshot_failures_total{instance="a"}', values: 0+6x20}
      - {series: 'bloomsrv_snapshot_failures_total{instance="once"}', values: 0x8 1x12}
    alert_rule_test:
      - {alertname: BloomsrvSnapshotsFailing, eval_time: 10m, exp_alerts: []}
      - alertname: BloomsrvSnapshotsFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a keeps failing to write a snapshot.
              description: The journal grows meanwhile. The log gives the cause, which is often a lack of space.

  - name: a replica that falls behind, but not an idle one
    interval: 1m
    input_series:
      - {series: 'bloomsrv_replica_lag_seconds{instance="a"}', values: 0.01x4 30x5}
      - {series: 'bloomsrv_replica_lag_seconds{instance="idle"}', values: 0.5x10}
    alert_rule_test:
      - {alertname: BloomsrvReplicaLagging, eval_time: 4m, exp_alerts: []}
      - alertname: BloomsrvReplicaLagging
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a last caught up 30s ago.
              description: Its reads wait or fail. Check the cluster's database, and the network to it.

  - name: a source filter that stays out of use, but not one being built
    interval: 1m
    input_series:
      - {series: 'bloomsrv_source_fresh{instance="a"}', values: 0x20}
      - {series: 'bloomsrv_source_fresh{instance="building"}', values: 0x10 1x10}
    alert_rule_test:
      - {alertname: BloomsrvSourceFilterUnused, eval_time: 10m, exp_alerts: []}
      - alertname: BloomsrvSourceFilterUnused
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a sends every /check to the database.
              description: The answers are still right, but they load the database. The log gives the cause.

  - name: many 5xx, but not a few, and not 4xx
    interval: 1m
    input_series:
      - {series: 'bloomsrv_errors_total{instance="a",protocol="http",status="507"}', values: 0+60x15}
      - {series: 'bloomsrv_requests_total{instance="a",protocol="http",call="GET /filters"}', values: 0+600x15}
      - {series: 'bloomsrv_errors_total{instance="rare",protocol="http",status="503"}', values: 0+1x15}
      - {series: 'bloomsrv_requests_total{instance="rare",protocol="http",call="GET /filters"}', values: 0+600x15}
      - {series: 'bloomsrv_errors_total{instance="clients",protocol="http",status="404"}', values: 0+300x15}
      - {series: 'bloomsrv_requests_total{instance="clients",protocol="http",call="GET /filters"}', values: 0+600x15}
      - {series: 'bloomsrv_requests_total{instance="a",protocol="resp",call="bf.add"}', values: 0+600000x15}
    alert_rule_test:
      - {alertname: BloomsrvServerErrors, eval_time: 3m, exp_alerts: []}
      - alertname: BloomsrvServerErrors
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, protocol: http}
            exp_annotations:
              summary: a answers 10% of HTTP requests with a 5xx.
              description: A 507 means that memory or disk is full. For a 503, ask GET /readyz and read the log.
