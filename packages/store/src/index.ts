export type { Attempt, Standing } from './attempts.ts';
export { type Chore, startChore } from './chore.ts';
export type { Settlement } from './finish.ts';
export { tokenRevoked } from './overdue.ts';
export type { JobRecord } from './record.ts';
export { parseRedisUrl } from './redis-url.ts';
export { noSuchJob } from './results.ts';
export { openStore, type Store, startSweeping } from './store.ts';
export { deniedResult, isoTime, waitedMs } from './unrun-result.ts';
