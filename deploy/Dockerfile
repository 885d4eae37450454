# Build from the repository's root: make image, or docker build -f deploy/Dockerfile .
#
# Alpine's Rust links statically against musl on amd64 and on arm64, so one recipe serves both.
FROM docker.io/library/rust:1.95-alpine AS build
RUN apk add --no-cache build-base ca-certificates
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY src src
COPY deploy/helm/arnhook/arn-pattern.txt deploy/helm/arnhook/values.schema.json deploy/helm/arnhook/
RUN cargo install --locked --path . --root /out

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /out/bin/arnhook /arnhook
USER 65532:65532
EXPOSE 8443 8080
ENTRYPOINT ["/arnhook"]
CMD ["serve"]
