{{- define "logitd.name" -}}
{{- ternary .Release.Name (printf "%s-logitd" .Release.Name) (contains "logitd" .Release.Name) | trunc 55 | trimSuffix "-" -}}
{{- end -}}

{{- define "logitd.selector" -}}
app.kubernetes.io/name: logitd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "logitd.labels" -}}
{{ include "logitd.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* Helm reads numbers as floats, and would print a limit in bytes as 1e+09. */}}
{{- define "logitd.text" -}}
{{- ternary (toJson .) (toString .) (kindIs "float64" .) | quote -}}
{{- end -}}
