// `npm run test:systemd`: the systemd units, under a real systemd.
import { runGuest } from './boot.mjs';

await runGuest({ script: 'systemd.sh', checks: 1 });
