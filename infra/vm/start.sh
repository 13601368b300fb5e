# How every guest begins. Its arguments are NODE SUITE_DIRECTORY [NAME_PATTERN].
export PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin

mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
mount -t cgroup2 -o nsdelegate cgroup2 /sys/fs/cgroup
mount -t tmpfs -o mode=755 run /run
# Before /tmp is covered, as the checkout may be there, and to where an ordinary user can read them.
cp -r "$2" /run/suite
cp "$1" /run/suite/node
cp -r "$(dirname "$0")"/*.sh "$(dirname "$0")/units" /run/suite
# A Node that is linked to libraries beside it runs only where it is.
/run/suite/node -v > /dev/null 2>&1 || ln -sf "$1" /run/suite/node
printf %s "${3:-}" > /run/suite/pattern
chmod -R a+rX /run/suite
mkdir /run/checkout && mount --bind "$(dirname "$0")/../.." /run/checkout
mount -t tmpfs tmp /tmp
/bin/busybox ip link set lo up
. /run/suite/scenario.sh

echo '+memory +cpu +pids' > $CGROUPS/cgroup.subtree_control

# Lets a guest write where installed programs do.
make_host_writable() {
  for directory in /var/lib /var/cache /var/log /var/tmp /dev/shm; do mkdir -p $directory && mount -t tmpfs tmp $directory; done
  mkdir -p /run/etc/upper /run/etc/work
  mount -t overlay -o lowerdir=/etc,upperdir=/run/etc/upper,workdir=/run/etc/work etc /etc
}
