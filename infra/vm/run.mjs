// `npm run test:vm`: the native back end's conformance on cgroup v2.
import { runGuest } from './boot.mjs';

// The eight scenarios of guest.sh and session.sh, the trace of moves between cgroups, and the look for leftovers.
await runGuest({ script: 'guest.sh', checks: 10 });
