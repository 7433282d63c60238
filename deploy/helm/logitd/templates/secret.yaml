{{- if not .Values.existingSecret }}
{{- range $key := list "LOGITD_DATABASE_URL" "LOGITD_API_KEYS" }}
{{- $_ := required (printf "Set secrets.%s, or existingSecret." $key) (get $.Values.secrets $key) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "logitd.name" . }}
  labels:
    {{- include "logitd.labels" . | nindent 4 }}
stringData:
  {{- range $key, $value := .Values.secrets }}
  {{- if $value }}
  {{ $key }}: {{ include "logitd.text" $value }}
  {{- end }}
  {{- end }}
{{- end }}
