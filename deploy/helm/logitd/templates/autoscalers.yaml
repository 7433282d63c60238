{{- range $component := list "api" "worker" }}
{{- $scaling := (get $.Values $component).autoscaling }}
{{- if $scaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ include "logitd.name" $ }}-{{ $component }}
  labels:
    {{- include "logitd.labels" $ | nindent 4 }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ include "logitd.name" $ }}-{{ $component }}
  minReplicas: {{ $scaling.minReplicas }}
  maxReplicas: {{ $scaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $scaling.targetCPUUtilization }}}
    {{- range $scaling.metrics }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
{{- end }}
