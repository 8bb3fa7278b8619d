{{- define "firn.name" -}}
{{ printf "%s-firn" .Release.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "firn.labels" -}}
app.kubernetes.io/name: firn
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* YAML reads every number as a float, which would be printed as 1e+06. */}}
{{- define "firn.properties" -}}
{{- $defaults := dict "firn.name" .Release.Name }}
{{- $fixed := dict "firn.dir" "/var/lib/firn/tmp" "firn.http.host" "0.0.0.0" "firn.http.port" "9464" }}
{{- $source := required "Set properties, with at least firn.source" (index .Values.properties "firn.source") }}
{{- range $key, $value := merge $fixed .Values.properties $defaults }}
{{ $key }}={{ kindIs "string" $value | ternary $value (toJson $value) }}
{{- end }}
{{- end }}
