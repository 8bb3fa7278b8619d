apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "firn.name" . }}
  labels: {{- include "firn.labels" . | nindent 4 }}
spec:
  # A second process would take the pipeline over from the first.
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: {{- include "firn.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "firn.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        # A changed configuration restarts the pod.
        checksum/config: {{ include (print $.Template.BasePath "/configmap.yaml") . | sha256sum }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      terminationGracePeriodSeconds: 90
      automountServiceAccountToken: {{ ne .Values.serviceAccountName "" }}
      {{- with .Values.serviceAccountName }}
      serviceAccountName: {{ . }}
      {{- end }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        # Otherwise each start would open firn's private folders to the group, and firn would refuse its control socket.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: firn
          image: {{ printf "%s:%s" .Values.image.repository (toString (.Values.image.tag | default .Chart.AppVersion)) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          env: {{ toJson .Values.env }}
          resources: {{ toJson .Values.resources }}
          ports:
            - { name: http, containerPort: 9464 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 30
            timeoutSeconds: 10
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 10
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/firn, readOnly: true }
            {{- if .Values.secretName }}
            - { name: secrets, mountPath: /run/secrets/firn, readOnly: true }
            {{- end }}
            - { name: data, mountPath: /var/lib/firn }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: config
          configMap: { name: {{ include "firn.name" . }} }
        {{- with .Values.secretName }}
        - name: secrets
          secret: { secretName: {{ . | quote }}, defaultMode: 288 } # 0440
        {{- end }}
        - name: data
          {{- if .Values.persistence.existingClaim }}
          persistentVolumeClaim: { claimName: {{ .Values.persistence.existingClaim | quote }} }
          {{- else }}
          emptyDir: {}
          {{- end }}
        - { name: tmp, emptyDir: {} }
