# docker build .                      the provider
# docker build --target function .    the composition function

ARG BUILD_IMAGE=docker.io/library/rust:1.95-bookworm
# The base needs nothing in it: package/rootfs.sh brings the libraries and CA certificates.
ARG RUNTIME_IMAGE=scratch

FROM ${BUILD_IMAGE} AS source
WORKDIR /source
COPY . .

FROM source AS build-function
RUN cargo build --release --locked --package function-connection-secret \
    && package/rootfs.sh target/release/function-connection-secret /rootfs

FROM source AS build-provider
RUN cargo build --release --locked --package provider-sakey \
    && package/rootfs.sh target/release/provider-sakey /rootfs

FROM ${RUNTIME_IMAGE} AS function
COPY --from=build-function /rootfs/ /
USER 2000:2000
EXPOSE 9443
ENTRYPOINT ["/usr/local/bin/function-connection-secret"]

FROM ${RUNTIME_IMAGE} AS provider
COPY --from=build-provider /rootfs/ /
USER 2000:2000
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/provider-sakey"]
