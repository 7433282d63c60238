# docker build -t logitd .
# docker build -t logitd:cuda --build-arg ACCELERATOR=cuda .
ARG BASE=python:3.14-slim

FROM ${BASE} AS build
ARG ACCELERATOR=cpu
WORKDIR /src
COPY . .
# JAX's wheels bring the CUDA libraries, so the host supplies only the driver.
RUN case "$ACCELERATOR" in \
      cpu) project=. ;; \
      cuda) project=".[cuda]" ;; \
      *) echo "ACCELERATOR must be cpu or cuda." >&2; exit 1 ;; \
    esac \
    && python3 -m venv /opt/logitd \
    && /opt/logitd/bin/pip install --no-cache-dir --constraint constraints.txt "$project"

FROM ${BASE}
RUN useradd --uid 10001 --user-group --home-dir /data --create-home --skel /dev/null logitd
COPY --from=build /opt/logitd /opt/logitd
# Off loopback, logitd refuses to start without LOGITD_API_KEYS or --no-auth.
ENV PATH=/opt/logitd/bin:$PATH LOGITD_HOST=0.0.0.0 LOGITD_DATA_DIR=/data
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["logitd"]
CMD ["serve"]
