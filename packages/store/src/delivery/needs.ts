// What a job needs and what a worker offers, in the terms that lua/includes/scheduling/pools.lua compares.
import {
  type Claims,
  contains,
  type Job,
  type Labels,
  SYSTEM_DIRECTORIES,
  TMP,
  takesInput,
  usesBlobs,
  WORKSPACE,
  type WorkerStatus,
} from '@execfleet/protocol';

/** Neither can be an image's name. */
const [DEFAULT_IMAGE, NO_IMAGE] = ['(default)', '(none)'];

const ROOM_FOR_A_SESSION = 'room for a session';
/** An older worker would deny a job with any of these fields. */
const ORCHESTRATION = 'tags, delays and callbacks';

/** What a worker's policy gives it, beyond what its status shows. */
export interface WorkerResources {
  mounts: string[];
  secrets: string[];
  defaultImage?: string;
  /** The id of its blob store. */
  blobStore?: string;
  /** Left out if it opens none. */
  sessions?: 'has room' | 'full';
  steps?: boolean;
}

/** `json` is the job as text. A job that mentions a granted path is the likeliest to use the mounts there. */
export function needsOf(job: Job, json: string, { caps = [], fs = [] }: Partial<Claims>, isOffloaded = false): string {
  const seesMounts = caps.includes('FilesystemRead') && !job.http && !job.operation;
  const grants = seesMounts ? fs.map(({ prefix }) => prefix).filter(canReachMounts) : [];
  const features = listFeatures(
    Object.values(job.secrets ?? {}),
    job.image ? [job.image] : [],
    job.workspace && (job.persist ?? 'workspace'),
    {
      'blob store': isOffloaded || usesBlobs(job),
      sessions: job.openSession,
      'live input': takesInput(job),
      steps: job.steps,
      [ORCHESTRATION]: (job.tags ?? job.delayMs ?? job.callback) !== undefined,
      'output limits': job.output?.onLimit,
    },
  );
  // Each script that moves the job reads and writes this text, so it has no empty lists.
  const unlessEmpty = (list: string[]): string[] | undefined => (list.length > 0 ? list : undefined);
  return JSON.stringify({
    labels: job.requires && unlessEmpty(listLabels(job.requires)),
    features: unlessEmpty(job.language ? [...features, `language ${job.language}`] : features),
    preferred: job.openSession && [ROOM_FOR_A_SESSION],
    grantsNamed: unlessEmpty(grants.filter((prefix) => json.includes(prefix))),
    grants: unlessEmpty(grants),
    image: job.http || job.operation ? NO_IMAGE : job.image,
  });
}

export function profileOf(status: WorkerStatus, resources?: WorkerResources): string {
  const { id, node, labels, images = {}, memoryBytes = 0, isolation, draining: isDraining } = status;
  const { mounts = [], secrets = [], defaultImage, blobStore, sessions, steps } = resources ?? {};
  const features = listFeatures(
    secrets,
    Object.keys(images),
    node && (isolation.backend === 'docker' ? 'workspace' : 'all'),
    {
      'blob store': blobStore,
      sessions,
      [ROOM_FOR_A_SESSION]: sessions === 'has room',
      'live input': true,
      [ORCHESTRATION]: true,
      steps,
      'output limits': true,
      ...Object.fromEntries(Object.keys(status.languages ?? {}).map((name) => [`language ${name}`, true])),
    },
  );
  const states = { ...images, [DEFAULT_IMAGE]: defaultImage === undefined ? 'ready' : images[defaultImage] };
  return JSON.stringify({
    id,
    node,
    labels: listLabels(labels),
    features,
    images: states,
    memoryBytes,
    mounts,
    blobStore,
    isDraining,
  });
}

function canReachMounts(prefix: string): boolean {
  return prefix !== TMP && prefix !== WORKSPACE && !SYSTEM_DIRECTORIES.some((system) => contains(system, prefix));
}

function listLabels(labels: Labels = {}): string[] {
  return Object.entries(labels)
    .map(([name, value]) => `${name}=${value}`)
    .sort();
}

function listFeatures(
  secrets: string[],
  images: string[],
  persist: string | undefined,
  others: Record<string, unknown>,
): string[] {
  return [
    ...secrets.map((name) => `secret ${name}`).sort(),
    ...images.map((name) => `image ${name}`),
    ...(persist ? ['workspaces'] : []),
    ...(persist === 'all' ? ['persist all'] : []),
    ...Object.keys(others).filter((name) => others[name]),
  ];
}
