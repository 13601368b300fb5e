// The soak's jobs. Each leaves a mark as the fault run's do, and one in two is of a kind that needs more of the fleet.
import { persistently } from '../faults/jobs.mjs';

/** In each run of this many numbers. A prime, so that every subject and every producer has every kind. */
const CYCLE = 101;
const SHARES = {
  steps: 3,
  blobs: 4,
  image: 10,
  root: 2,
  workspace: 10,
  session: 8,
  egress: 1,
  callback: 8,
  forbidden: 2,
};
const KINDS = Object.entries(SHARES).flatMap(([kind, share]) => Array(share).fill(kind));
const JOBS_A_SESSION = 50;

export const kindOf = (number) => KINDS[(number * 37) % CYCLE] ?? 'plain';

export function jobsFor(client, { directory, site, tokens }) {
  const sessions = new Map();
  /** A subject's session lasts until it has been idle, has had its share of jobs, or has been lost to a fault. */
  async function sessionOf(subject, number) {
    const options = { token: tokens[subject], waitForRoom: true };
    const { handle, jobs = 0 } = sessions.get(subject) ?? {};
    const isOpen = handle && jobs < JOBS_A_SESSION && (await stateOf(handle, options)) !== 'finished';
    const request = {
      openSession: { idleMs: '20s' },
      limits: { memoryBytes: '64m' },
      idempotencyKey: `open-${number}`,
    };
    const kept = isOpen ? handle : await persistently(() => client.submit(request, options));
    sessions.set(subject, { handle: kept, jobs: isOpen ? jobs + 1 : 1 });
    return kept.id;
  }
  const stateOf = ({ id }, { token }) =>
    persistently(() => client.inspect(id, { token })).then(
      ({ state }) => state,
      (error) => (error.code === 'not_found' ? 'finished' : Promise.reject(error)),
    );

  async function make(number, subject) {
    const kind = kindOf(number);
    const markIn = (locks) => [`${directory}/mark`, locks, number, subject, 0].map(String);
    const argv = markIn(directory);
    const retries = number % 4 === 0 && kind !== 'session' ? 2 : 0;
    const metadata = { number, kind, retries, mayMeet: ['unavailable', 'sandbox_unavailable'] };
    const key = number % 5 === 0 ? undefined : `job-${number}`;
    const limits = { memoryBytes: '32m', timeoutMs: '10m' };
    const job = (fields, more) => ({
      retries,
      limits,
      idempotencyKey: key,
      ...fields,
      metadata: { ...metadata, ...more },
    });
    const cat = { argv: ['cat'], stdin: 'one', discard: true, expect: { stdout: 'one' } };
    const kinds = {
      plain: () => job({ argv }),
      steps: () => job({ steps: [{ argv }, cat] }, { steps: 2 }),
      blobs: () => job({ argv, output: { blobs: true } }),
      image: () => job({ argv, image: 'small' }, { image: 'small' }),
      root: () => job({ argv, image: 'small', user: 'root' }, { image: 'small' }),
      workspace: () => job({ argv, workspace: 'own', files: { last: String(number) } }),
      egress: () => job({ shell: `curl -fsS ${site}/${number} >&2 && ${argv.join(' ')}` }),
      callback: () => job({ argv, callback: { url: process.env.FAULT_RECEIVER } }),
      forbidden: () => job({ argv, limits: { processes: 101 } }, { isForbidden: true }),
      // A producer that has been killed opens another session, so the job would differ if it were sent again.
      session: async () =>
        job(
          {
            argv: markIn(`${directory}/sessions`),
            session: await sessionOf(subject, number),
            limits: undefined,
            idempotencyKey: undefined,
          },
          { session: true, mayMeet: ['session_lost'] },
        ),
    };
    return kinds[kind]();
  }
  return { make };
}
