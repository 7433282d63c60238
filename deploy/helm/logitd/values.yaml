image:
  # Build the repository's Dockerfile and push it to a registry of your own.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# s3://bucket or s3://bucket/prefix
storageUrl: ""

# A Secret of yours that holds the variables listed under `secrets`. Otherwise the chart makes one.
existingSecret: ""
secrets:
  LOGITD_DATABASE_URL: ""
  LOGITD_API_KEYS: ""
  LOGITD_PREDICT_KEYS: ""
  # Leave these empty where the service account grants access to the bucket.
  AWS_ACCESS_KEY_ID: ""
  AWS_SECRET_ACCESS_KEY: ""

# More variables for every pod, such as AWS_REGION, AWS_ENDPOINT_URL or a LOGITD_* limit.
env: {}

serviceAccount:
  annotations: {}

service:
  type: ClusterIP
  port: 8000

api:
  replicas: 2
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 10
    targetCPUUtilization: 70
    # More autoscaling/v2 metrics.
    metrics: []
  resources:
    requests: {cpu: 500m, memory: 1Gi}
    limits: {memory: 4Gi}
  # Of /data, on the node's disk. The limits on uploads, JSON and cached files follow from this and from the
  # memory limit, unless `env` sets them.
  volumeSize: 8Gi
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

worker:
  replicas: 1
  # NVIDIA cards for each worker. Above 0, workers run the image's CUDA build.
  gpus: 0
  # The CUDA build's tag. Default: the image's tag with -cuda added.
  cudaTag: ""
  autoscaling:
    enabled: false
    minReplicas: 1
    maxReplicas: 4
    targetCPUUtilization: 70
    # More autoscaling/v2 metrics, such as the queue's depth through a metrics adapter.
    metrics: []
  resources:
    requests: {cpu: "2", memory: 4Gi}
    limits: {memory: 8Gi}
  # Of /data, which holds compiled programs and copies of data sets. No less than the API's.
  volumeSize: 8Gi
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
