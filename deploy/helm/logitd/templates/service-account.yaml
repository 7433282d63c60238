apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "logitd.name" . }}
  labels:
    {{- include "logitd.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
automountServiceAccountToken: false
