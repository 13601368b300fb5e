// A QEMU guest on cgroup v2, which shares this host's root read-only.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { setUp } from '../bootstrap/set-up.mjs';
import { attempt, giveUp, say } from '../bootstrap/shell.mjs';
import { IMAGE_TOOLS, program } from '../bootstrap/system-packages.mjs';
import { prepareBootFiles } from './boot-files.mjs';

const PATIENCE_MS = 90 * 60_000;

export const PODMAN = [program('podman'), program('crun')];

/** @param {import('../bootstrap/system-packages.mjs').Need[]} needs */
export function prepareHost(needs) {
  if (process.arch !== 'x64' || !attempt(['apt-cache', '--version']).ok) giveUp('the VM tests need Debian on x86-64');
  const guestTools = [
    program('python3'),
    program('git'),
    program('curl'),
    program('systemd-run', 'systemd'),
    program('dbus-daemon', 'dbus'),
  ];
  setUp({
    needs: [
      program('qemu-system-x86_64', 'qemu-system-x86'),
      program('cpio'),
      program('/sbin/mkfs.ext4', 'e2fsprogs'),
      ...IMAGE_TOOLS,
      ...guestTools,
      ...needs,
    ],
    tasks: ['bundle:conformance'],
  });
}

/**
 * Exits with an error unless the guest says of so many checks that they have passed.
 * @param {object} guest
 * @param {string} guest.script
 * @param {number} guest.checks
 * @param {import('../bootstrap/system-packages.mjs').Need[]} [guest.needs]
 * @param {() => Record<string, string>} [guest.prepare] Runs once the host is set up, and gives further options for QEMU.
 */
export async function runGuest({ script, checks, needs = [], prepare }) {
  if (!process.env.HOST_IS_PREPARED) prepareHost(needs);
  const { kernel, initramfs } = prepareBootFiles(script);
  const { GUEST_SHELL = '' } = process.env;
  const options = {
    // Software emulation needs no /dev/kvm, and so works in any CI.
    accel: 'tcg,thread=multi',
    smp: '2',
    m: '2048',
    kernel,
    initrd: initramfs,
    append: `console=ttyS0 loglevel=2 panic=-1 mitigations=off TERM=dumb GUEST_SHELL=${GUEST_SHELL}`,
    virtfs: 'local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap',
    nic: 'none',
    display: 'none',
    serial: 'stdio',
    ...prepare?.(),
  };
  say('booting the guest');
  const args = ['-no-reboot', ...Object.entries(options).flatMap(([name, value]) => [`-${name}`, value])];
  const input = GUEST_SHELL ? 'inherit' : 'ignore';
  const guest = spawn('qemu-system-x86_64', args, { stdio: [input, 'pipe', 'inherit'], timeout: PATIENCE_MS });
  const closed = once(guest, 'close');

  let passed = 0;
  for await (const line of createInterface({ input: guest.stdout })) {
    console.log(line);
    if (line.startsWith('guest: passed: ')) passed++;
  }
  await closed;
  if (passed !== checks) giveUp(`only ${passed} of the guest's ${checks} checks passed`);
}
