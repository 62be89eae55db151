# From the repository's root: docker build -f deploy/Dockerfile -t warpseal .
# The image needs no CUDA libraries: `docker run --gpus all` brings the driver.
# Once, with a volume for each folder: init /data --master-key file:/keys/master.key
FROM rust:1-bookworm AS build
ARG WARPSEAL_CUDA_ARCH=80,90
WORKDIR /source
COPY . .
RUN make build

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 7420 warpseal \
    && install -d -o warpseal -m 0700 /data /keys
COPY --from=build /source/target/release/warpseal /usr/local/bin/
USER 7420
VOLUME /data
ENV NVIDIA_DRIVER_CAPABILITIES=compute \
    WARPSEAL_LOG_FORMAT=json \
    WARPSEAL_SERVER_LISTEN=tls://0.0.0.0:7420 \
    WARPSEAL_SERVER_HTTP=https://0.0.0.0:8200 \
    WARPSEAL_TLS_CERTIFICATE=/tls/tls.crt \
    WARPSEAL_TLS_KEY=/tls/tls.key \
    WARPSEAL_MONITOR_LISTEN=0.0.0.0:7421 \
    WARPSEAL_MONITOR_ALLOW_REMOTE=true
EXPOSE 7420 7421 8200
ENTRYPOINT ["warpseal"]
CMD ["serve", "--data", "/data"]
