apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "logitd.name" . }}-api
  labels:
    {{- include "logitd.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "logitd.selector" . | nindent 6 }}
      app.kubernetes.io/component: api
