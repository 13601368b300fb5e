// The kinds of work that users have. Every job runs `true`, so that only its sandbox and its way through the queue differ.
import { mkdirSync } from 'node:fs';
import { DEFAULT_GRANTS } from 'execfleet';
import { CAPABILITIES } from './stage.mjs';
import { TRUE } from './support.mjs';

const SUBJECTS = 8;

/** Only the first is inspected, so a job that may reach it needs the public authorities too. */
const HOSTS = Array.from({ length: 40 }, (_, at) => `host-${at}.invalid`);

const FEATURES = {
  'eight subjects, differing limits': {
    subjects: SUBJECTS,
    job: (n) => ({ limits: { memoryBytes: `${100 + (n % 7) * 20}m`, timeoutMs: 10_000 + n } }),
  },
  'a mount, stdin and a file': {
    hasMount: true,
    job: (n) => ({ stdin: `${n}`, files: { input: 'a line\n'.repeat(300) } }),
  },
  workspaces: { job: (n) => ({ workspace: `w${n % 24}` }) },
  'network allowed': { hasNetwork: true },
};

/** Each is a list of features. */
export const SHAPES = {
  plain: [],
  ...Object.fromEntries(Object.entries(FEATURES).map(([name, feature]) => [name, [feature]])),
  'all of those': Object.values(FEATURES),
};

/** A fleet whose policy allows every shape. `runnerFor` resolves to a function that runs a shape's nth job. */
export async function fleetForShapes({ execfleet, root }) {
  const mount = `${root}/tools`;
  mkdirSync(mount, { recursive: true });
  const fleet = await execfleet({ mounts: [{ path: mount }], hosts: HOSTS, inspect_tls: HOSTS.slice(0, 1) });

  async function runnerFor(features) {
    const { subjects = 1, hasMount, hasNetwork } = Object.assign({}, ...features);
    const grants = {
      capabilities: hasNetwork ? [...CAPABILITIES, 'HttpGet'] : CAPABILITIES,
      fs: hasMount ? [...DEFAULT_GRANTS, { prefix: mount, mode: 'r' }] : undefined,
    };
    const tokens = await Promise.all(
      Array.from({ length: subjects }, (_, at) => fleet.tokenFor({ subject: `subject-${at}`, ...grants })),
    );
    const jobAt = (n) => Object.assign({}, TRUE, ...features.map(({ job }) => job?.(n)));
    return (n) => fleet.run(jobAt(n), { token: tokens[n % subjects] });
  }
  return { ...fleet, runnerFor };
}
