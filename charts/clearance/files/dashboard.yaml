# A Grafana dashboard. The chart turns it into JSON.
title: Clearance
uid: clearance
schemaVersion: 39
refresh: 30s
time: {from: now-6h, to: now}
templating:
  list:
    - {name: datasource, type: datasource, query: prometheus}
    - name: namespace
      type: query
      datasource: &source {type: prometheus, uid: "${datasource}"}
      query: label_values(clearance_service_condition, namespace)
      refresh: 2
      multi: true
      includeAll: true
    - name: service
      type: query
      datasource: *source
      query: label_values(clearance_service_condition{namespace=~"$namespace"}, name)
      refresh: 2
      multi: true
      includeAll: true
panels:
  - title: Services that are not Ready
    type: timeseries
    datasource: *source
    gridPos: {x: 0, "y": 0, w: 8, h: 8}
    fieldConfig: {defaults: {unit: short, min: 0}}
    targets:
      - refId: A
        legendFormat: "{{namespace}}/{{name}}"
        expr: >-
          max by (namespace, name) (clearance_service_condition{condition="Ready", namespace=~"$namespace"}) == bool 0
  - title: Generated tokens
    type: timeseries
    datasource: *source
    gridPos: {x: 8, "y": 0, w: 8, h: 8}
    fieldConfig: {defaults: {unit: cps, min: 0}}
    targets:
      - refId: A
        legendFormat: "{{inference_service}}"
        expr: >-
          sum by (inference_service) (
          rate(vllm:generation_tokens_total{namespace=~"$namespace", inference_service=~"$service"}[$__rate_interval]))
  - title: Waiting requests
    type: timeseries
    datasource: *source
    gridPos: {x: 16, "y": 0, w: 8, h: 8}
    fieldConfig: {defaults: {unit: short, min: 0}}
    targets:
      - refId: A
        legendFormat: "{{inference_service}}"
        expr: >-
          sum by (inference_service) (vllm:num_requests_waiting{namespace=~"$namespace", inference_service=~"$service"})
  - title: Time to first token, 95th percentile
    type: timeseries
    datasource: *source
    gridPos: {x: 0, "y": 8, w: 8, h: 8}
    fieldConfig: {defaults: {unit: s, min: 0}}
    targets:
      - refId: A
        legendFormat: "{{inference_service}}"
        expr: >-
          histogram_quantile(0.95, sum by (le, inference_service) (
          rate(vllm:time_to_first_token_seconds_bucket{namespace=~"$namespace", inference_service=~"$service"}[$__rate_interval])))
  - title: Time between tokens, 95th percentile
    type: timeseries
    datasource: *source
    gridPos: {x: 8, "y": 8, w: 8, h: 8}
    fieldConfig: {defaults: {unit: s, min: 0}}
    targets:
      - refId: A
        legendFormat: "{{inference_service}}"
        expr: >-
          histogram_quantile(0.95, sum by (le, inference_service) (
          rate(vllm:inter_token_latency_seconds_bucket{namespace=~"$namespace", inference_service=~"$service"}[$__rate_interval])))
  - title: KV cache in use, fullest pod
    type: timeseries
    datasource: *source
    gridPos: {x: 16, "y": 8, w: 8, h: 8}
    fieldConfig: {defaults: {unit: percentunit, min: 0}}
    targets:
      - refId: A
        legendFormat: "{{inference_service}}"
        expr: >-
          max by (inference_service) (vllm:kv_cache_usage_perc{namespace=~"$namespace", inference_service=~"$service"})
  - title: Steps by graph mode (Clearance engine)
    type: timeseries
    datasource: *source
    gridPos: {x: 0, "y": 16, w: 8, h: 8}
    fieldConfig: {defaults: {unit: cps, min: 0}}
    targets:
      - refId: A
        legendFormat: "{{mode}}"
        expr: >-
          sum by (mode) (
          rate(clearance:steps_total{namespace=~"$namespace", inference_service=~"$service"}[$__rate_interval]))
  - title: Draft tokens accepted
    type: timeseries
    datasource: *source
    gridPos: {x: 8, "y": 16, w: 8, h: 8}
    fieldConfig: {defaults: {unit: percentunit, min: 0}}
    targets:
      - refId: A
        legendFormat: "{{inference_service}}"
        expr: >-
          sum by (inference_service) (rate(vllm:spec_decode_num_accepted_tokens_total{namespace=~"$namespace", inference_service=~"$service"}[$__rate_interval]))
          / sum by (inference_service) (rate(vllm:spec_decode_num_draft_tokens_total{namespace=~"$namespace", inference_service=~"$service"}[$__rate_interval]))
  - title: Preemptions
    type: timeseries
    datasource: *source
    gridPos: {x: 16, "y": 16, w: 8, h: 8}
    fieldConfig: {defaults: {unit: cps, min: 0}}
    targets:
      - refId: A
        legendFormat: "{{inference_service}}"
        expr: >-
          sum by (inference_service) (
          rate(vllm:num_preemptions_total{namespace=~"$namespace", inference_service=~"$service"}[$__rate_interval]))
  - title: Admissions in an hour
    type: timeseries
    datasource: *source
    gridPos: {x: 0, "y": 24, w: 8, h: 8}
    fieldConfig: {defaults: {unit: short, min: 0}}
    targets:
      - refId: A
        legendFormat: "{{verdict}}"
        expr: >-
          sum by (verdict) (increase(clearance_admissions_total[1h]))
  - title: Errors by rule in an hour
    type: timeseries
    datasource: *source
    gridPos: {x: 8, "y": 24, w: 8, h: 8}
    fieldConfig: {defaults: {unit: short, min: 0}}
    targets:
      - refId: A
        legendFormat: "{{rule}}"
        expr: >-
          sum by (rule) (increase(clearance_admission_findings_total{severity="error"}[1h]))
  - title: Admission latency, 95th percentile
    type: timeseries
    datasource: *source
    gridPos: {x: 16, "y": 24, w: 8, h: 8}
    fieldConfig: {defaults: {unit: s, min: 0}}
    targets:
      - refId: A
        legendFormat: "webhook"
        expr: >-
          histogram_quantile(0.95, sum by (le) (rate(clearance_admission_duration_seconds_bucket[$__rate_interval])))
  - title: Reconcile queue
    type: timeseries
    datasource: *source
    gridPos: {x: 0, "y": 32, w: 8, h: 8}
    fieldConfig: {defaults: {unit: short, min: 0}}
    targets:
      - refId: A
        legendFormat: "services"
        expr: >-
          max(clearance_queue_depth)
  - title: Reconcile errors
    type: timeseries
    datasource: *source
    gridPos: {x: 8, "y": 32, w: 8, h: 8}
    fieldConfig: {defaults: {unit: cps, min: 0}}
    targets:
      - refId: A
        legendFormat: "errors"
        expr: >-
          sum(rate(clearance_reconcile_errors_total[$__rate_interval]))
  - title: Rollbacks in an hour
    type: timeseries
    datasource: *source
    gridPos: {x: 16, "y": 32, w: 8, h: 8}
    fieldConfig: {defaults: {unit: short, min: 0}}
    targets:
      - refId: A
        legendFormat: "rollbacks"
        expr: >-
          sum(increase(clearance_rollbacks_total[1h]))
