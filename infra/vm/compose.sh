#!/bin/sh
# PID 1 of the guest. It starts Docker, gives it the images that a registry would, and checks docker-compose.yml.
. "$(dirname "$0")/start.sh"
. /run/suite/engine.sh

if [ "$PATTERN" = build ]; then
  /bin/busybox ip link set eth0 up && /bin/busybox ip address add 10.0.2.15/24 dev eth0
  /bin/busybox ip route add default via 10.0.2.2 && echo 'nameserver 10.0.2.3' > /etc/resolv.conf
fi
mkdir -p $HOME/.docker/cli-plugins && ln -s $CACHE/bin/docker-compose $HOME/.docker/cli-plugins
start dockerd --exec-opt native.cgroupdriver=cgroupfs
await docker version

docker load --quiet < $IMAGES/redis.tar
if [ "$PATTERN" = build ]; then
  docker load --quiet < $IMAGES/node.tar
else
  docker load --quiet < $IMAGES/execfleet.tar
  # Under the names that Compose gives what it builds, so that it builds nothing.
  for service in setup notary gateway worker; do docker tag localhost/execfleet execfleet-$service; done
fi
check compose.mjs
