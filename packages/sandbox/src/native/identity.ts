// Which ids a job has, and which further ones a root job can give to the other users of its image.
import { userInfo } from 'node:os';
import { type Probed, planOf, runProbePlan } from '../probe/probe.ts';
import { findProgram, readWords } from '../rootfs/host-files.ts';
import type { RootAccess } from '../sandbox.ts';
import { ID_RANGE, type Identity } from '../steps/process.ts';

export function identityFor(id: number): Identity {
  const [uid = 0, gid = 0] = [process.geteuid?.(), process.getegid?.()];
  // A process in the host's own user namespace has every id.
  const hasAllIds = readWords('/proc/self/uid_map').join(' ') === '0 0 4294967295';
  if (uid !== 0) return { id, hostUser: { uid, gid }, isHostRoot: false, ...subordinateIds(uid) };
  if (hasAllIds) return { id, isHostRoot: true, range: ID_RANGE };
  const whySingleUser =
    'the worker is root of a user namespace with few ids; run it as an ordinary user with /etc/subuid';
  return { id, isHostRoot: false, whySingleUser };
}

/** newuidmap is setuid, so it fails where the worker may gain no privileges, as in a hardened systemd unit. */
export async function withProvedRange(identity: Identity, sandbox: Probed): Promise<Identity> {
  if (!identity.range?.subordinate) return identity;
  const { exitCode, error } = await runProbePlan(sandbox, { ...planOf(sandbox.host, ':'), isRoot: true });
  if (exitCode === 0) return identity;
  const whySingleUser = `its subordinate ids cannot be used (${error?.message}); let the worker run setuid programs`;
  return { ...identity, range: undefined, whySingleUser };
}

export function describeIds({ id, hostUser, range, whySingleUser }: Identity): Omit<RootAccess, 'run'> {
  const others = range?.subordinate
    ? [range.subordinate.firstUid, range.subordinate.firstGid]
    : [range?.first ?? 'alone'];
  return { jobId: id, idsName: [id, hostUser?.uid ?? id, ...others].join('-'), whySingleUser };
}

function subordinateIds(uid: number): Pick<Identity, 'range' | 'whySingleUser'> {
  const owners = [String(uid), nameOfUser()];
  const [firstUid, firstGid] = ['/etc/subuid', '/etc/subgid'].map((file) => firstIdIn(file, owners));
  const [newuidmap, newgidmap] = ['newuidmap', 'newgidmap'].map(findProgram);
  if (firstUid === undefined || firstGid === undefined) {
    const remedy = `sudo usermod --add-subuids 200000-265535 --add-subgids 200000-265535 ${nameOfUser() ?? 'NAME'}`;
    return {
      whySingleUser: `/etc/subuid and /etc/subgid do not give this user 65,535 ids; with a free range, run \`${remedy}\``,
    };
  }
  if (!newuidmap || !newgidmap)
    return { whySingleUser: 'newuidmap is missing; install it (Debian and Ubuntu: sudo apt-get install uidmap)' };
  return { range: { ...ID_RANGE, subordinate: { newuidmap, firstUid, newgidmap, firstGid } } };
}

function firstIdIn(file: string, owners: (string | undefined)[]): number | undefined {
  const entries = readWords(file).map((line) => line.split(':'));
  const own = entries.find(([owner, , count]) => owners.includes(owner) && Number(count) >= ID_RANGE.count);
  return own && Number(own[1]);
}

/** A container's user often has no name. */
function nameOfUser(): string | undefined {
  try {
    return userInfo().username;
  } catch {
    return undefined;
  }
}
