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

{{/* A Kubernetes quantity, such as 4Gi, 1.5G or 4e9, in bytes. */}}
{{- define "logitd.bytes" -}}
{{- $unit := regexFind "[A-Za-z]*$" (toString .) -}}
{{- $units := dict "" 1 "m" 0.001 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "P" 1e15 "Ki" 0x1p10 "Mi" 0x1p20 "Gi" 0x1p30 "Ti" 0x1p40 "Pi" 0x1p50 -}}
{{- $bytes := mulf (trimSuffix $unit (toString .)) (get $units $unit) | int64 -}}
{{- if le $bytes 0 }}{{ fail (printf "%v is not a size: write it as 8Gi." .) }}{{ end -}}
{{- $bytes -}}
{{- end -}}

{{/*
Shares out a pod's volume. Compiled programs take 512 MiB, and cached files half of the rest. The other half is for
an upload, its unpacked form, and a stored form of twice that. Parsing takes three times an upload's size in memory.
*/}}
{{- define "logitd.sizes" -}}
{{- $limits := .limits | default dict -}}
{{- $compiled := 0x20000000 -}}
{{- $volume := include "logitd.bytes" .volume -}}
{{- with get $limits "ephemeral-storage" }}{{ $volume = min $volume (include "logitd.bytes" .) }}{{ end -}}
{{- $room := max (sub $volume $compiled) (div $volume 8) -}}
{{- $file := div $room 8 -}}
{{- $json := min $file 0x20000000 -}}
{{- with .given.LOGITD_MEMORY_LIMIT | default $limits.memory -}}
{{- $file = min $file (div (include "logitd.bytes" .) 3) -}}
{{- $json = min $json (div (include "logitd.bytes" .) 16) -}}
{{- end -}}
{{- $upload := .given.LOGITD_MAX_UPLOAD_BYTES | default $file | int64 -}}
{{- $unpacked := .given.LOGITD_MAX_UNPACKED_BYTES | default (max $file $upload) | int64 -}}
{{- $cached := .given.LOGITD_MAX_CACHED_FILE_BYTES | default (div $room 2) | int64 -}}
request: "{{ $volume }}"
# A pod is evicted past this, so it makes way for limits that were set by hand.
sizeLimit: "{{ max $volume (add $compiled $cached $upload (mul 3 $unpacked)) }}"
env:
  LOGITD_MAX_UPLOAD_BYTES: "{{ $upload }}"
  LOGITD_MAX_UNPACKED_BYTES: "{{ $unpacked }}"
  LOGITD_MAX_JSON_BYTES: "{{ $json }}"
  LOGITD_MAX_CACHED_FILE_BYTES: "{{ $cached }}"
{{- end -}}
