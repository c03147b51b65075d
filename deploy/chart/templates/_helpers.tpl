{{/* Objects have fixed names, since cloud grants and Vault roles name the ServiceAccount. So a cluster has one release. */}}
{{- define "sakey.selector" -}}
app.kubernetes.io/name: provider-sakey
{{- end }}

{{- define "sakey.labels" -}}
{{ include "sakey.selector" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* Annotations for what must outlive the release, under Helm and under Argo CD. */}}
{{- define "sakey.keep" -}}
helm.sh/resource-policy: keep
argocd.argoproj.io/sync-options: Prune=false,Delete=false
{{- end }}

{{/* The CRDs outlive the release, so they record where its keyrings are. */}}
{{- define "sakey.keyringNamespaceAnnotation" -}}
sakey.crossplane.io/keyring-namespace
{{- end }}

{{/* Takes the context and a package's name. */}}
{{- define "sakey.image" -}}
{{- $root := first . }}
{{- $registry := required "Set registry to where the packages were pushed, like --set registry=registry.example.org/platform" $root.Values.registry }}
{{- printf "%s/%s:%s" $registry (last .) ($root.Values.tag | default $root.Chart.AppVersion) | quote }}
{{- end }}

{{/* These two meet the Pod Security Standard "restricted". */}}
{{- define "sakey.podSecurity" -}}
runAsNonRoot: true
runAsUser: 2000
runAsGroup: 2000
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "sakey.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}
