# Gives the worker an NVIDIA card: docker compose -f deploy/compose.yaml -f deploy/compose.gpu.yaml up
services:
  worker:
    build:
      args:
        ACCELERATOR: cuda
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
