{{- /* Helm never upgrades a chart's crds/ folder, so these are templates. Deleting one would delete every key. */}}
{{- if and .Values.crds (not .Values.crossplane.enabled) }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $annotations := set (include "sakey.keep" $ | fromYaml) (include "sakey.keyringNamespaceAnnotation" $) $.Release.Namespace }}
{{- $_ := set $crd.metadata "annotations" $annotations }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
