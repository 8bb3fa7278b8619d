apiVersion: v1
kind: Service
metadata:
  name: {{ include "firn.name" . }}
  labels: {{- include "firn.labels" . | nindent 4 }}
spec:
  selector: {{- include "firn.labels" . | nindent 4 }}
  # The status page and the metrics matter most while firn is not ready.
  publishNotReadyAddresses: true
  ports:
    - { name: http, port: 9464, targetPort: http }
