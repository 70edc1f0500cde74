# Example alerts for `memattach watch --listen`. List this file under rule_files in prometheus.yml.
groups:
  - name: memattach
    rules:
      - alert: RubyKilled
        expr: increase(memattach_incidents_total{trigger="killed"}[10m]) > 0
        labels:
          severity: critical
        annotations:
          summary: A Ruby on {{ $labels.instance }} was killed. Read its incident.

      - alert: RubyMemoryIncident
        expr: increase(memattach_incidents_total{trigger!="killed"}[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: A Ruby on {{ $labels.instance }} had a {{ $labels.trigger }} incident. Read it.

      - alert: RubyNearMemoryLimit
        expr: max without (pid) (memattach_cgroup_used_bytes / memattach_cgroup_limit_bytes) > 0.9
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A Ruby's cgroup on {{ $labels.instance }} is at {{ $value | humanizePercentage }} of its limit.

      # Only after two hours, so that a warm-up is not taken for a trend.
      - alert: RubyWillReachMemoryLimit
        expr: >-
          predict_linear(memattach_cgroup_used_bytes[1h], 4 * 3600) > memattach_cgroup_limit_bytes
          and time() - memattach_watch_start_time_seconds > 2 * 3600
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: The cgroup of process {{ $labels.pid }} on {{ $labels.instance }} will be full within four hours.

      - alert: MemattachNotAttached
        expr: memattach_attached == 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Incidents of process {{ $labels.pid }} on {{ $labels.instance }} will name no cause. Read memattach's log.

      - alert: MemattachCannotSave
        expr: increase(memattach_failures_total{operation="save"}[1h]) > 0
        labels:
          severity: warning
        annotations:
          summary: An incident on {{ $labels.instance }} could not be saved. Check the disk.
