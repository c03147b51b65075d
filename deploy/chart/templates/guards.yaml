{{- /*
Refuses installs that would strand keyrings or start a second provider. It renders nothing. Under `helm template`, and
so under Argo CD, `lookup` sees no cluster, and none of these can fire.
*/}}
{{- $crd := "serviceaccountkeys.sakey.m.crossplane.io" }}
{{- $annotation := include "sakey.keyringNamespaceAnnotation" . }}
{{- $installed := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $crd }}
{{- $earlier := dig "metadata" "annotations" $annotation .Release.Namespace $installed }}
{{- if ne $earlier .Release.Namespace }}
{{- fail (printf "The provider's keyrings are in the namespace %s, and it would not find them from %s. Install with --namespace %s. To move, copy the keyrings first (docs/upgrade.md), and run: kubectl annotate crd %s %s-" $earlier .Release.Namespace $earlier $crd $annotation) }}
{{- end }}

{{- /* Either change between the two ways to run leaves a Provider that looks unused, and that owns the CRDs. */}}
{{- if .Values.crossplane.enabled }}
{{- if and (lookup "v1" "Namespace" "" "kube-system") (not (lookup "v1" "Secret" .Release.Namespace "crossplane-root-ca")) }}
{{- fail (printf "Crossplane doesn't run in the namespace %s: give its namespace with --namespace, or leave crossplane.enabled out" .Release.Namespace) }}
{{- end }}
{{- if lookup "apps/v1" "Deployment" .Release.Namespace "provider-sakey" }}
{{- fail "The provider already runs here without Crossplane. Uninstall that first, which keeps every key" }}
{{- end }}
{{- else if .Capabilities.APIVersions.Has "pkg.crossplane.io/v1/Provider" }}
{{- if lookup "pkg.crossplane.io/v1" "Provider" "" "provider-sakey" }}
{{- fail "Crossplane already runs the provider: set crossplane.enabled=true. Don't delete its Provider, which would delete the CRDs and can delete every key" }}
{{- end }}
{{- end }}
