{{- /* The account and its roles are those of deploy/rbac.yaml, moved to the release's namespace. */}}
{{- range .Files.Get "files/rbac.yaml" | splitList "\n---\n" }}
{{- $object := fromYaml . }}
{{- $_ := set $object.metadata "labels" (include "nodedrift.labels" $ | fromYaml) }}
{{- range append (default list $object.subjects) $object.metadata }}
{{- if .namespace }}{{ $_ := set . "namespace" $.Release.Namespace }}{{ end }}
{{- end }}
{{- if eq $object.kind "ClusterRole" }}
{{- $rules := concat $object.rules $.Values.extraRules }}
{{- if index $.Values.flags "annotate-pods" }}
{{- $rules = append $rules (dict "apiGroups" (list "") "resources" (list "pods") "verbs" (list "patch")) }}
{{- end }}
{{- $_ := set $object "rules" $rules }}
{{- end }}
---
{{ toYaml $object }}
{{- end }}
