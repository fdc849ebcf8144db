# How to run the image: docs/operations.md, "Docker".
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH TARGETVARIANT VERSION
# linux/arm/v6 has the variant "v6", and Go calls that GOARM=6.
RUN if [ "$TARGETARCH" = arm ]; then export GOARM="${TARGETVARIANT#v}"; fi \
 && CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
      -ldflags "-s -w -X github.com/weirmq/weir/internal/cli.version=$VERSION" -o /out/weir ./cmd/weir \
 && mkdir /out/data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/weir /weir
COPY --from=build --chown=65532:65532 --chmod=700 /out/data /data
USER 65532:65532
# A published port reaches only an address other than loopback, so the broker
# starts only when it is given TLS and tokens, or --insecure.
ENV PATH=/ WEIR_DATA=/data WEIR_LISTEN=0.0.0.0:7420
VOLUME /data
# Metrics need no token, so they stay on loopback unless WEIR_METRICS=0.0.0.0:7421 is given.
EXPOSE 7420
ENTRYPOINT ["/weir"]
CMD ["serve"]
