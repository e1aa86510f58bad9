# Prometheus alert rules for bloomsrv. The scrape job's name must contain "bloomsrv".
groups:
  - name: bloomsrv
    rules:
      - alert: BloomsrvDown
        expr: up{job=~".*bloomsrv.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          description: Check that it runs, and that Prometheus's token has the right to read.

      - alert: BloomsrvMissing
        expr: absent(up{job=~".*bloomsrv.*"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus has no bloomsrv to scrape.
          description: Check its service discovery, and that the job's name contains bloomsrv.

      - alert: BloomsrvNotReady
        expr: bloomsrv_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not ready."
          description: GET /readyz gives the reason, such as a full disk or a lost database.

      - alert: BloomsrvRefusingAdds
        expr: increase(bloomsrv_adds_total{result="refused"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has refused to add items."
          description: Look for a full filter in bloomsrv_filter_adds_total, then check memory and disk.

      - alert: BloomsrvFilterNearlyFull
        expr: bloomsrv_filter_fill_ratio > 0.9 and bloomsrv_filter_fixed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.filter }} on {{ $labels.instance }} is {{ $value | humanizePercentage }} full."
          description: It does not grow, so it will refuse new items. Rebuild it with a larger item_count.

      # Filters from RedisBloom may be above their target by design. An imported cuckoo filter always
      # is. It is known by its target of 1e-11, which covers only the items added since the import.
      - alert: BloomsrvRateAboveTarget
        expr: |
          bloomsrv_filter_false_positive_ratio / bloomsrv_filter_target_false_positive_ratio > 1.01
          unless ignoring (kind) bloomsrv_filter_info{kind="redisbloom"}
          unless ignoring (kind) (
            bloomsrv_filter_info{kind="cuckoo"}
            and ignoring (kind) bloomsrv_filter_target_false_positive_ratio == 1e-11
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.filter }} on {{ $labels.instance }} is above its target false-positive rate."
          description: This kind of filter should never be. Rebuild it from its items, and report the fault.

      - alert: BloomsrvImportedRateHigh
        expr: |
          bloomsrv_filter_false_positive_ratio / bloomsrv_filter_target_false_positive_ratio > 2
          and ignoring (kind) bloomsrv_filter_info{kind="redisbloom"}
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.filter }} on {{ $labels.instance }} has over twice its target false-positive rate."
          description: RedisBloom's layout allows this. Rebuild it from its items to get a rate that holds.

      - alert: BloomsrvMemoryNearLimit
        expr: bloomsrv_memory_used_bytes / bloomsrv_memory_limit_bytes > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its memory limit."
          description: At the limit no filter can be created or grow. Delete filters, or raise --max-memory.

      # The server tries again by itself, so one failure is not worth an alert.
      - alert: BloomsrvSnapshotsFailing
        expr: increase(bloomsrv_snapshot_failures_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps failing to write a snapshot."
          description: The journal grows meanwhile. The log gives the cause, which is often a lack of space.

      # An idle replica catches up twice a second.
      - alert: BloomsrvReplicaLagging
        expr: bloomsrv_replica_lag_seconds > 5
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} last caught up {{ $value | humanizeDuration }} ago."
          description: Its reads wait or fail. Check the cluster's database, and the network to it.

      # The filter is built at each start, which takes a while for a large table.
      - alert: BloomsrvSourceFilterUnused
        expr: bloomsrv_source_fresh == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} sends every /check to the database."
          description: The answers are still right, but they load the database. The log gives the cause.

      - alert: BloomsrvServerErrors
        expr: |
          sum without (status) (rate(bloomsrv_errors_total{status=~"5.."}[5m]))
          / sum without (call) (rate(bloomsrv_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} answers {{ $value | humanizePercentage }} of HTTP requests with a 5xx."
          description: A 507 means that memory or disk is full. For a 503, ask GET /readyz and read the log.
