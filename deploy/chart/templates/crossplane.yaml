{{- /*
Deleting a Provider deletes its CRDs, and so every ServiceAccountKey. Deleting a Function stops the compositions that
call it. So uninstalling the chart leaves these, and Crossplane goes on running them.
*/}}
{{- if .Values.crossplane.enabled }}
{{- if and .Values.crossplane.function (contains "@" .Values.tag) }}
{{- fail "A digest names one package, and crossplane.function needs two: give a plain tag" }}
{{- end }}
{{- $packages := dict "provider-sakey" "Provider" }}
{{- if .Values.crossplane.function }}
{{- $_ := set $packages "function-connection-secret" "Function" }}
{{- end }}
{{- range $name, $kind := $packages }}
---
apiVersion: pkg.crossplane.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  labels: {{- include "sakey.labels" $ | nindent 4 }}
  annotations: {{- include "sakey.keep" $ | nindent 4 }}
spec:
  package: {{ include "sakey.image" (list $ $name) }}
  runtimeConfigRef: {name: {{ $name }}}
  {{- with $.Values.pullSecrets }}
  packagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
  {{- end }}
---
apiVersion: pkg.crossplane.io/v1beta1
kind: DeploymentRuntimeConfig
metadata:
  name: {{ $name }}
  labels: {{- include "sakey.labels" $ | nindent 4 }}
  annotations: {{- include "sakey.keep" $ | nindent 4 }}
spec:
  {{- if eq $kind "Provider" }}
  serviceAccountTemplate:
    metadata:
      name: provider-sakey
      {{- with $.Values.serviceAccountAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
  {{- end }}
  deploymentTemplate:
    spec:
      selector: {}
      {{- if eq $kind "Provider" }}
      replicas: {{ $.Values.replicas }}
      template: {{- include "sakey.pod" $ | nindent 8 }}
      {{- else }}
      template:
        spec:
          securityContext: {{- include "sakey.podSecurity" $ | nindent 12 }}
          containers:
          - name: package-runtime
            securityContext: {{- include "sakey.containerSecurity" $ | nindent 14 }}
      {{- end }}
{{- end }}
{{- else if .Values.crossplane.function }}
{{- fail "The composition function runs only under Crossplane: set crossplane.enabled too" }}
{{- end }}
