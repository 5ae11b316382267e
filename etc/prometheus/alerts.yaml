# Example alerts. Every API reports the same inventory, so its series are merged with max or min.
# They expect the scrape jobs kube-conductor-api and kube-conductor, as in docs/monitoring.md.
groups:
  - name: kube-conductor
    rules:
      - alert: KubeConductorApiDown
        expr: absent(up{job="kube-conductor-api"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No API answers, or its database does not. Run 'conductor-manage check'.

      - alert: KubeConductorNoneActive
        expr: max(kube_conductor_conductor_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No conductor is active. Start conductor-service, or read its log.

      - alert: KubeConductorClusterUnusable
        expr: max(kube_conductor_cluster_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The conductor cannot use the cluster. 'conductorctl status' says why.

      - alert: KubeConductorBrokerUnreachable
        expr: kube_conductor_broker_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach the broker, so commands are slow and RPC may not work."

      - alert: KubeConductorHostsUnsynced
        expr: max(kube_conductor_unsynced_hosts) > 0 and max(kube_conductor_paused) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} hosts differ from their Nodes. 'conductorctl status' gives the next step."

      - alert: KubeConductorDrainBlocked
        expr: max(kube_conductor_hosts_by_state{state="blocked"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A drain is past its deadline. 'conductorctl status' names the pods.

      - alert: KubeConductorAuditStale
        expr: min(kube_conductor_audit_age_seconds) > 900 or min(kube_conductor_audit_failed) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Audits are failing or overdue. Run 'conductorctl audit run'.

      - alert: KubeConductorLeftPaused
        expr: max(kube_conductor_paused) == 1
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: The conductor is still paused. Run 'conductorctl resume --dry-run', and then resume.

      - alert: KubeConductorRepairingConstantly
        expr: sum(increase(kube_conductor_repairs_total[15m])) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Something keeps changing managed labels or taints. 'conductorctl history' shows which.

      - alert: KubeConductorRuleHeld
        expr: max by (rule) (kube_conductor_rule_held_hosts) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Rule {{ $labels.rule }} is held, as many Nodes lost a label. 'conductorctl rule show' lists them.

      - alert: KubeConductorNodesUnconfigured
        expr: max(kube_conductor_unconfigured_nodes) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Some Nodes still have the start-up taint, and take no pods. 'conductorctl status' names them.

      - alert: KubeConductorHostNeedsOperator
        expr: max by (check) (kube_conductor_health_hosts_by_phase{phase="needs operator"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Health check {{ $labels.check }} cannot repair a host. 'conductorctl status' gives the next step.

      - alert: KubeConductorHostFenced
        expr: max by (check) (kube_conductor_health_hosts_by_phase{phase="fenced"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Health check {{ $labels.check }} has fenced a host, which stays off. 'conductorctl status' names it.

      - alert: KubeConductorRepairsHeld
        expr: max by (check) (kube_conductor_health_held{cause!="Paused"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Health check {{ $labels.check }} repairs none of its unhealthy hosts. 'conductorctl health show' says why.

      - alert: KubeConductorFallingBehind
        expr: >-
          max(kube_conductor_queue_depth) > 2500 or
          histogram_quantile(0.9, sum by (le) (rate(kube_conductor_command_seconds_bucket[5m]))) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The conductor is not keeping up. Look at its CPU and its database.

      - alert: KubeConductorCastsDropped
        expr: >-
          sum by (cause) (increase(kube_conductor_casts_dropped_total[15m])) > 0 or
          sum by (cause) (kube_conductor_casts_dropped_total unless kube_conductor_casts_dropped_total offset 15m) > 0
        labels: {severity: warning}
        annotations:
          summary: Another service's casts did not run ({{ $labels.cause }}). The conductor's log names them.

      - alert: KubeConductorNotificationsStuck
        expr: >-
          max(kube_conductor_notifications_unsent) > 0 and
          sum(rate(kube_conductor_notifications_sent_total[5m])) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} events wait to be announced. The conductor's log says why."
