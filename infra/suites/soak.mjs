// `npm run test:soak`: a long run under faults, in a network and with mounts of its own that end with it.
import { spawnSync } from 'node:child_process';
import { setUp } from '../bootstrap/set-up.mjs';
import { giveUp, ROOT } from '../bootstrap/shell.mjs';
import { program, TEST_NEEDS } from '../bootstrap/system-packages.mjs';

if (process.getuid?.() !== 0) giveUp('the soak needs root, to make its network and its disks');
setUp({ needs: [...TEST_NEEDS, program('/sbin/ip', 'iproute2'), program('/sbin/nft', 'nftables')] });

const soak = [process.execPath, 'node_modules/vitest/vitest.mjs', 'run', 'test/soak/soak'];
const env = { ...process.env, SOAK_HAS_NAMESPACES: '1' };
process.exitCode =
  spawnSync('unshare', ['--net', '--mount', ...soak], { cwd: ROOT, stdio: 'inherit', env }).status ?? 1;
