# Every process of a fleet. Jobs that name no image use the programs in this one's /usr, so add yours in the last stage.
ARG BASE=node:24-bookworm-slim

FROM ${BASE} AS build
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev
WORKDIR /source
COPY . .
RUN npm ci --ignore-scripts --no-audit --no-fund \
 && TURBO_TELEMETRY_DISABLED=1 npm run build \
 && npm pack --ignore-scripts && tar xf execfleet-*.tgz \
 && npm prune --omit=dev --ignore-scripts --no-audit --no-fund \
 && rm -r node_modules/@execfleet && mv node_modules package/

FROM ${BASE}
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates curl git mount python3 skopeo umoci \
 && rm -r /var/lib/apt/lists/*
COPY --from=build /source/package /opt/execfleet
COPY infra/docker/prepare-worker /usr/local/bin/
# A new volume takes its owner from the directory that it covers.
RUN ln -s /opt/execfleet/dist/cli.js /usr/local/bin/execfleet \
 && useradd --uid 10001 --no-create-home execfleet \
 && install -d -o 10001 -g 10001 -m 700 /fleet /fleet/worker /fleet/gateway /fleet/notary /fleet/redis /fleet/blobs
USER 10001:10001
ENTRYPOINT ["execfleet"]
