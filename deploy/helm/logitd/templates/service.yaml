apiVersion: v1
kind: Service
metadata:
  name: {{ include "logitd.name" . }}
  labels:
    {{- include "logitd.labels" . | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "logitd.selector" . | nindent 4 }}
    app.kubernetes.io/component: api
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
