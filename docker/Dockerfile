# From the checkout's root: docker build -f docker/Dockerfile -t ternmq .
FROM debian:12-slim AS build
WORKDIR /source
COPY scripts/setup scripts/
RUN scripts/setup image
COPY . .
RUN cmake --preset release -DTERNMQ_UNIKERNEL=OFF \
 && cmake --build --preset release --parallel "$(nproc)" --target ternmq ternmq-ctl ternmq-load \
 && docker/assemble build/release/bin /image

FROM scratch
COPY --from=build /image /
USER 1883:1883
WORKDIR /var/lib/ternmq
VOLUME /var/lib/ternmq
# The storage directory, unless the TOML file sets one.
ENV STATE_DIRECTORY=/var/lib/ternmq
EXPOSE 1883 8883
HEALTHCHECK --timeout=10s CMD ["/usr/bin/ternmq-ctl", "status", "--check"]
ENTRYPOINT ["/usr/bin/ternmq", "--control-socket", "/run/ternmq/control.sock"]
CMD ["-c", "/etc/ternmq/ternmq.toml"]
