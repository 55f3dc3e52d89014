- id: clearance-check
  name: clearance check
  description: Refuse vLLM and Clearance settings that would crash or give wrong output.
  entry: clearance check
  language: python
  types: [yaml]
  exclude: (^|/)templates/
  # One run sees all the files, so a ConfigMap in one can serve a pod in another.
  require_serial: true
