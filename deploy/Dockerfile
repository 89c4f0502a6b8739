# From the repository's root: docker build --file deploy/Dockerfile --tag leveret .

FROM rust:1.95-slim-bookworm AS build
# Debian's archive keeps only the newest version of a package, so none is pinned.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install --yes --no-install-recommends python3 && rm -rf /var/lib/apt/lists/*
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    packaging/build --tarball-only --fast --out /dist \
    && mkdir /unpacked \
    && tar --extract --file /dist/leveret-*.tar.gz --directory /unpacked --strip-components 1

FROM debian:bookworm-slim
# Flows and shovels check certificates, and schedules have time zones.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 leveret \
    && useradd --uid 10001 --gid 10001 --home-dir /var/lib/leveret --no-create-home leveret \
    && install -d -m 700 -o leveret -g leveret /var/lib/leveret
COPY --from=build /unpacked/bin /usr/local/bin
COPY --from=build /unpacked/share/doc /usr/local/share/doc

# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
ENV LEVERET_HOME=/var/lib/leveret LEVERET_BIND=0.0.0.0
WORKDIR /var/lib/leveret
VOLUME /var/lib/leveret
# AMQP, HTTP, metrics and the cluster.
EXPOSE 5672 15672 15692 25672
HEALTHCHECK --interval=10s --timeout=10s --start-period=60s CMD ["leveretctl", "check_running"]
CMD ["leveret"]
