{{- $name := include "logitd.name" . }}
{{- $repository := required "Set image.repository to where you pushed the image." .Values.image.repository }}
{{- range $component := list "api" "worker" }}
{{- $values := get $.Values $component }}
{{- $tag := $.Values.image.tag | default $.Chart.AppVersion | toString }}
{{- $resources := deepCopy ($values.resources | default dict) }}
{{- if $values.gpus }}
{{- $tag = $values.cudaTag | default (printf "%s-cuda" $tag) }}
{{- $resources = merge $resources (dict "limits" (dict "nvidia.com/gpu" $values.gpus)) }}
{{- end }}
{{- $given := merge (dict) ($.Values.env | default dict) (ternary $.Values.secrets nil (not $.Values.existingSecret) | default dict) }}
{{- $sizes := dict }}
{{- if $values.volumeSize }}
{{- $sizes = include "logitd.sizes" (dict "volume" $values.volumeSize "limits" $resources.limits "given" $given) | fromYaml }}
{{- $resources = merge $resources (dict "requests" (dict "ephemeral-storage" $sizes.request)) }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-{{ $component }}
  labels:
    {{- include "logitd.labels" $ | nindent 4 }}
spec:
  {{- if not $values.autoscaling.enabled }}
  replicas: {{ $values.replicas }}
  {{- end }}
  {{- if $values.gpus }}
  # A new pod may need the card that the old one holds.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  {{- end }}
  selector:
    matchLabels:
      {{- include "logitd.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $component }}
  template:
    metadata:
      labels:
        {{- include "logitd.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $component }}
      annotations:
        checksum/secrets: {{ toJson $.Values.secrets | sha256sum | quote }}
        {{- range $key, $value := $values.podAnnotations }}
        {{ $key | quote }}: {{ include "logitd.text" $value }}
        {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      # A Service named logitd would otherwise set LOGITD_PORT to tcp://…
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      imagePullSecrets: {{ toJson $.Values.image.pullSecrets }}
      nodeSelector: {{ toJson $values.nodeSelector }}
      tolerations: {{ toJson $values.tolerations }}
      affinity: {{ toJson $values.affinity }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: {{ $component }}
          image: {{ printf "%s:%v" $repository $tag | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          envFrom:
            - secretRef:
                name: {{ $.Values.existingSecret | default $name }}
          env:
            - name: LOGITD_STORAGE_URL
              value: {{ required "Set storageUrl to s3://your-bucket." $.Values.storageUrl | quote }}
            # Named here so that a pod without it cannot start on a SQLite file of its own.
            - name: LOGITD_DATABASE_URL
              valueFrom:
                secretKeyRef:
                  name: {{ $.Values.existingSecret | default $name }}
                  key: LOGITD_DATABASE_URL
            {{- range $key, $value := $sizes.env }}
            {{- if not (hasKey $given $key) }}
            - name: {{ $key }}
              value: {{ $value | quote }}
            {{- end }}
            {{- end }}
            {{- range $key, $value := $.Values.env }}
            - name: {{ $key }}
              value: {{ include "logitd.text" $value }}
            {{- end }}
          resources: {{ toJson $resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
          {{- if eq $component "worker" }}
          args: [worker]
          # A worker has no port. It touches this file every five seconds, once it has reached the database.
          startupProbe:
            exec: {command: [test, -f, /data/worker-alive]}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe: &recently-alive
            exec: {command: [sh, -c, "find /data/worker-alive -mmin -2 | grep -q ."]}
            periodSeconds: 20
            timeoutSeconds: 5
          livenessProbe: *recently-alive
          {{- else }}
          args: [serve, --no-worker]
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /health/live, port: http}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /health/live, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /health/ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # Keeps answering until the Service has stopped sending requests here.
            preStop:
              exec: {command: [sleep, "5"]}
          {{- end }}
      volumes:
        - {name: data, emptyDir: {{ pick $sizes "sizeLimit" | toJson }}}
        - {name: tmp, emptyDir: {}}
{{- end }}
