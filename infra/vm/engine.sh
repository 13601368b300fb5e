# Makes a guest fit for a container engine: kernel modules, a disk, and the programs that engine.mjs has gathered.
CACHE=/run/checkout/.cache/vm
IMAGES=$CACHE/images
DEBIAN=/run/checkout/.cache/tools/debian/usr

make_host_writable
mkdir /run/bin /dev/pts
printf '#!/bin/sh\nexec /sbin/modprobe --dirname %s "$@"\n' $CACHE/kernel > /run/bin/modprobe && chmod +x /run/bin/modprobe
echo /run/bin/modprobe > /proc/sys/kernel/modprobe
ln -s /run/suite/node /run/bin/node && ln -s /run/checkout/dist/cli.js /run/bin/execfleet
export HOME=/tmp IMAGES PATH=/run/bin:$CACHE/bin:$DEBIAN/bin:$DEBIAN/sbin:$PATH

modprobe --all virtio_blk virtio_net br_netfilter veth
mount /dev/vda /var/lib
mount -t devpts devpts /dev/pts
mount --make-rshared /
hostname guest
[ -z "$GUEST_SHELL" ] || { sh -i < /dev/console & shell=$!; }

# start PROGRAM ARGUMENT...: keeps it running, as systemd would. In an emulator, some miss their own deadlines at first.
start() { while :; do "$@"; sleep 1; done >> "/var/log/$1.log" 2>&1 & }

# await COMMAND...: tries it until it succeeds, and otherwise shows the logs and shuts the guest down.
await() {
  for try in $(seq 100); do "$@" > /dev/null 2>&1 && return; sleep 5; done
  echo "guest: gave up on: $*" && tail /var/log/*.log && /bin/busybox poweroff -f
}

# check SCRIPT: runs one of test/deploy, and shuts the guest down.
check() {
  cd /run/checkout && node "test/deploy/$1" "$PATTERN"
  [ -z "$GUEST_SHELL" ] || wait $shell
  /bin/busybox poweroff -f
}
