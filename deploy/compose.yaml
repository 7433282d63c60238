# The API, a worker, PostgreSQL and an S3-compatible store. See docs/deployment.md for the secrets.
name: logitd

x-object-store-keys: &object-store-keys
  AWS_ACCESS_KEY_ID: logitd
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?set S3_SECRET_KEY to a secret of your choice}

x-environment: &environment
  <<: *object-store-keys
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_REGION: us-east-1
  LOGITD_STORAGE_URL: s3://logitd
  LOGITD_DATABASE_URL: postgresql://logitd@postgres/logitd
  # Apart from the URL, so that any character can be in it.
  PGPASSWORD: &password ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD to a secret of your choice}

x-logitd: &logitd
  build:
    context: ..
  restart: unless-stopped
  init: true
  stop_grace_period: 45s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    postgres:
      condition: service_healthy
    bucket:
      condition: service_completed_successfully
    s3:
      condition: service_started

services:
  api:
    <<: *logitd
    command: [serve, --no-worker]
    environment:
      <<: *environment
      LOGITD_API_KEYS: ${LOGITD_API_KEYS:?set LOGITD_API_KEYS to one or more keys of your choice}
      LOGITD_PREDICT_KEYS: ${LOGITD_PREDICT_KEYS:-}
    ports:
      - ${PUBLISH:-127.0.0.1:8000}:8000
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health/ready')"]
      interval: 10s
      start_period: 30s

  worker:
    <<: *logitd
    command: [worker]
    environment: *environment
    healthcheck:
      test: find /data/worker-alive -mmin -2 | grep -q .
      interval: 20s
      start_period: 30s

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: logitd
      POSTGRES_PASSWORD: *password
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: while the image initialises, a temporary server answers on the Unix socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, logitd]
      interval: 2s
      retries: 60

  objects:
    image: &seaweedfs chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Wherever it serves S3 over TCP, it also opens a gRPC port that checks no key and cannot be turned off.
    network_mode: none
    command: >-
      server -dir=/data -ip=127.0.0.1 -volume.max=0 -master.volumeSizeLimitMB=1024 -master.telemetry=false
      -s3 -s3.port.iceberg=0 -s3.localSocket=/data/s3.sock
    environment: *object-store-keys
    volumes:
      - objects:/data
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 2s
      retries: 60

  # The one way in to the store: its S3 gateway, which checks keys.
  s3:
    image: alpine/socat:1.8.0.3
    restart: unless-stopped
    init: true
    command: -b131072 TCP-LISTEN:8333,bind=0.0.0.0,fork,reuseaddr,nodelay,backlog=256 UNIX-CONNECT:/data/s3.sock
    cap_drop: [ALL]
    # The socket belongs to SeaweedFS's user.
    cap_add: [DAC_OVERRIDE]
    security_opt: ["no-new-privileges:true"]
    volumes:
      - objects:/data:ro
    depends_on:
      objects:
        condition: service_healthy

  bucket:
    image: *seaweedfs
    network_mode: service:objects
    entrypoint: [sh, -c]
    command:
      - >-
        run() { echo "$$1" | weed shell -master=127.0.0.1:9333; };
        run s3.bucket.list | grep -qw logitd || run "s3.bucket.create -name logitd"
    depends_on:
      objects:
        condition: service_healthy

volumes:
  postgres:
  objects:
