#!/bin/sh
# Runs under systemd, in a cgroup that is not delegated, as a login session's is not.
. /run/suite/scenario.sh

scenario 'root, through systemd-run' execfleet-launcher "$ESSENTIALS" env
scenario 'an ordinary user, through systemd-run' execfleet-launcher "$ESSENTIALS" env TMPDIR=/mnt XDG_RUNTIME_DIR=/run/user/65534 $AS_NOBODY

left=$(
  find $CGROUPS -type d \( -name 'execfleet-[0-9]*' -o -path '*/session.service/*' \)
  find /tmp /mnt -name 'conformance-*'
  grep -ls '^execfleet-launc' /proc/[0-9]*/comm
)
if [ -z "$left" ]; then echo 'guest: passed: nothing is left behind'; else echo "guest: left behind: $left"; fi
/bin/busybox poweroff -f
