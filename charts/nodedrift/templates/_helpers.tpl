{{/* A cluster has one controller, so names do not depend on the release, and Helm refuses a second one. */}}
{{- define "nodedrift.labels" -}}
app.kubernetes.io/name: nodedrift
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "nodedrift.selector" -}}
app.kubernetes.io/name: nodedrift
app.kubernetes.io/component: controller
{{- end }}

{{- define "nodedrift.image" -}}
{{- $repository := required "set image.repository: no image is published, so push the one that \"make image\" builds" .repository }}
{{- if .digest }}{{ $repository }}@{{ .digest }}{{ else }}{{ $repository }}:{{ .tag }}{{ end }}
{{- end }}
