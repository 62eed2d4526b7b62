groups:
  - name: nodeready
    rules:
      - alert: NodePrerequisiteFails
        expr: nodeready_check_status{status="fail"} == 1
        for: 15m
        annotations:
          summary: "{{ $labels.check }} fails on {{ $labels.instance }}: run `nodeready check` there"
      - alert: NodereadyHasStopped
        expr: time() - nodeready_last_check_timestamp_seconds > 1800
        annotations:
          summary: "nodeready has not checked {{ $labels.instance }} for half an hour"
