#!/bin/sh
# PID 1 of the guest.
# Runs the scenarios of a host without systemd, such as a container, and then hands over to systemd.
. "$(dirname "$0")/start.sh"

mkdir $CGROUPS/container $CGROUPS/delegated $CGROUPS/traced $CGROUPS/traced-user
for group in delegated traced-user; do
  (cd $CGROUPS/$group && chown nobody . cgroup.procs cgroup.subtree_control cgroup.threads)
done

# What an ordinary user needs to be root in an image: subordinate ids, and on this kernel a disk for the job's changes.
echo nobody:200000:65536 > /run/subids
for file in /etc/subuid /etc/subgid; do mount --bind /run/subids $file; done
truncate -s 400M /run/disk.img && mkfs.ext4 -q /run/disk.img && mount -o loop /run/disk.img /mnt && chmod 1777 /mnt

# skopeo keeps a database here, which the host's own skopeo could change under the guest.
[ ! -d /var/lib/containers ] || mount -t tmpfs containers /var/lib/containers

# inside CGROUP COMMAND...: the shell stays there beside the command, as npm or a wrapper script would.
inside() {
  sh -c 'echo $$ > "$0/cgroup.procs" && "$@"; exit $?' "$@"
}

# On some kernels this makes every process die that is forked from there into another cgroup.
mkdir -p $CGROUPS/killed/execfleet-main && echo 1 > $CGROUPS/killed/cgroup.kill
scenario 'root, in a cgroup that was once killed' execfleet-launcher "$STARTS" inside $CGROUPS/killed

TRACING=/sys/kernel/tracing
mount -t tracefs tracefs $TRACING && echo 1 > $TRACING/events/cgroup/cgroup_attach_task/enable
scenario 'root, with moves between cgroups traced' execfleet-launcher "$STARTS" inside $CGROUPS/traced
scenario 'an ordinary user, with moves between cgroups traced' execfleet-launcher "$STARTS" inside $CGROUPS/traced-user $AS_NOBODY
grep -q 'dst_path=/traced-user ' $TRACING/trace && ! grep 'dst_path=[^ ]*/execfleet-[0-9]' $TRACING/trace &&
  echo 'guest: passed: jobs begin in their cgroups, and are not moved there'
echo 0 > $TRACING/tracing_on && umount $TRACING

scenario 'root, in a cgroup that it shares' execfleet-launcher "$CGROUP_CASES" inside $CGROUPS/container setpriv --groups=4242
scenario 'an ordinary user, in a delegated cgroup' execfleet-launcher "$NEARLY_ALL" inside $CGROUPS/delegated env TMPDIR=/mnt $AS_NOBODY
scenario 'root, in the root cgroup, under the sanitizers' execfleet-launcher-sanitized "$ESSENTIALS" env

# With these units alone, so that none of the host's own services starts.
export SYSTEMD_UNIT_PATH=/run/suite/units/system SYSTEMD_GENERATOR_PATH=/run/suite/none
exec /lib/systemd/systemd --unit=session.service --show-status=no --log-level=warning
