# Tells people of each of KBN's incidents once, and not of each of its alerts.
# Put your own receiver in place of the webhook, and name this Alertmanager in the mesh file's [notify].
route:
  receiver: people
  routes:
    # The aggregator has gathered the incident's alerts already, so there is no need to wait for more.
    - matchers: [job = kbn, alertname = kbn-incident]
      group_by: [cause, broker, from, to, name, about, rule]
      group_wait: 1s
      group_interval: 10s
      repeat_interval: 4h
    # Send this one to a service that calls you when it stops.
    - matchers: [job = kbn, alertname = kbn-watchdog]
      receiver: nobody
    # Each of these is part of an incident. They stay visible in Alertmanager's own pages.
    - matchers: [job = kbn]
      receiver: nobody

receivers:
  - name: people
    webhook_configs:
      - url: https://chat.example.org/hooks/abc
  - name: nobody
