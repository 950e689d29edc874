{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: nodedrift
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "nodedrift.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nodedrift
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval | quote }}
      # The label "namespace" is that of the pods that block a node, not the controller's own.
      honorLabels: true
{{- end }}
{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: nodedrift
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "nodedrift.labels" . | fromYaml) .Values.alerts.labels | toYaml | nindent 4 }}
spec: {{- .Files.Get "files/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: nodedrift-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "nodedrift.labels" . | fromYaml) .Values.dashboard.labels | toYaml | nindent 4 }}
data:
  nodedrift.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
