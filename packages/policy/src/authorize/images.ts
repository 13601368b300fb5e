// Which image a job may have, and as which user.
import {
  type Claims,
  ExecfleetError,
  type HostFacts,
  type Job,
  type Mount,
  quote,
  type SandboxPlan,
} from '@execfleet/protocol';
import type { Policy } from '../policy/policy.ts';

const LISTED_IN_MESSAGE = 30;

export function checkTokenImage(name: string | undefined, { images }: Claims): void {
  if (name === undefined || !images || images.includes(name)) return;
  throw refusal('image', `the token does not grant the image ${quote(name)}; use one issued with --image ${name}`);
}

/** The image that the job is to run in, or undefined for the host's /usr. Throws the refusal. */
export function imageFor(job: Job, claims: Claims, policy: Policy): string | undefined {
  if (job.http || job.operation || job.session !== undefined) return undefined;
  const name = job.image ?? policy.defaultImage;
  checkTokenImage(name, claims);
  const image = name === undefined ? undefined : policy.images.get(name);
  if (name !== undefined && !image) {
    const known = [...policy.images.keys()].filter((each) => claims.images?.includes(each) ?? true);
    const listed = known.slice(0, LISTED_IN_MESSAGE).join(', ') || 'it has none';
    throw refusal(
      'image',
      `${quote(name)} is not among the policy's images (${listed}); the operator can add it, from a source such as docker://${name}`,
    );
  }
  if (job.user !== 'root' || image?.root) return name;
  if (!image)
    throw refusal('user', 'only a job in an image can be root; name one that the policy lists with root: true');
  throw refusal('user', `the policy does not let jobs be root in ${quote(name)}; the operator can give it root: true`);
}

/** `host` must be the view of the job's own image, which a back end may be unable to give. */
export function imagePlan(
  job: Job,
  claims: Claims,
  policy: Policy,
  host: HostFacts,
  mounts: Mount[],
): Pick<SandboxPlan, 'image' | 'isRoot'> {
  const { image } = host;
  if (imageFor(job, claims, policy) !== image?.name)
    throw new ExecfleetError('sandbox_unavailable', "the worker has not opened the job's image", { field: 'image' });
  if (!image) return {};
  if (hasLayer(job) && !mounts.some(({ path }) => path === '/usr')) {
    const field = job.user === 'root' ? 'user' : 'persist';
    throw new ExecfleetError('fs_denied', `${field} shows the whole image, so the token needs an fs grant for /usr`, {
      field,
    });
  }
  return { image: { name: image.name, sha256: image.sha256 }, isRoot: job.user === 'root' || undefined };
}

/** Whether, in an image, the job's root is the whole image with changes on top. */
export function hasLayer({ user, persist }: Job): boolean {
  return user === 'root' || persist === 'all';
}

function refusal(field: string, message: string): ExecfleetError {
  return new ExecfleetError('permission_denied', message, { field });
}
