# "make image" builds the same program into an image without Docker.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=dev
RUN hack/static.sh "$VERSION" "$TARGETOS/$TARGETARCH" /out

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/nodedrift /nodedrift
USER 65532:65532
ENTRYPOINT ["/nodedrift"]
