#!/bin/sh
# PID 1 of the guest. It installs execfleet as docs/operate/deployment.md says to, and hands over to systemd.
. "$(dirname "$0")/start.sh"
make_host_writable

mkdir /run/bin
ln -s /run/suite/node /run/checkout/dist/cli.js /run/bin
mv /run/bin/cli.js /run/bin/execfleet
export PATH=/run/bin:$PATH

execfleet init --dir /etc/execfleet > /dev/null 2>&1
redis-server --aclfile /etc/execfleet/redis/users.acl --dir /tmp --appendonly yes --daemonize yes > /dev/null

cp /run/checkout/infra/systemd/*.service /run/suite/units/system
systemd-sysusers /run/checkout/infra/systemd/execfleet.sysusers.conf 2> /dev/null
chmod 755 /etc/execfleet
for role in worker gateway notary; do chown -R execfleet-$role /etc/execfleet/$role; done
printf '[Manager]\nDefaultEnvironment=PATH=%s\n' "$PATH" > /etc/systemd/system.conf
export SYSTEMD_UNIT_PATH=/run/suite/units/system SYSTEMD_GENERATOR_PATH=/run/suite/none
exec /lib/systemd/systemd --unit=fleet-check.service --show-status=no --log-level=warning
