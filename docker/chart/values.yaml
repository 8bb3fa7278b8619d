# The image built from docker/Dockerfile. The tag defaults to the chart's appVersion.
image:
  repository: firn
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The pipeline's properties, as docs/reference/properties.md lists them. The chart sets firn.dir and firn.http.*.
properties: {}

# More files beside the properties file, by name, such as a parameter file or a certificate.
files: {}

# An existing Secret. Each of its keys becomes a file, which the properties can name as /run/secrets/firn/<key>.
secretName: ""

# An existing service account, for a cloud's workload identity. Without one, no token is mounted.
serviceAccountName: ""

env: []
podAnnotations: {}
podLabels: {}

# An existing claim for /var/lib/firn. Only a DuckDB target needs one, with firn.duckdb.path in that folder.
persistence:
  existingClaim: ""

resources:
  requests: { cpu: 500m, memory: 1Gi }
  limits: { memory: 2Gi }

# For the Prometheus operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

nodeSelector: {}
tolerations: []
affinity: {}
