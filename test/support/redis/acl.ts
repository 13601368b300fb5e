// Every Redis that the tests start holds the shipped ACL files, through a wrapper that is first on the PATH.
import { execFileSync } from 'node:child_process';
import { chmodSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

export type RedisUser = 'worker' | 'producer' | 'consumer' | 'notary' | 'admin';

export const PASSWORD = 'p@ss:w/rd';

const rulesOf = (role: string) => readFileSync(`infra/redis/${role}.acl`, 'utf8').trim();

export function aclFileText(roles = ['worker', 'producer', 'consumer', 'notary']): string {
  const users = roles.map((role) => `${rulesOf(role)} >${PASSWORD}\n`);
  return `${users.join('')}user execfleet-admin on >${PASSWORD} ~* &* +@all\n`;
}

export function asUser(user: RedisUser, url: string): string {
  return url.replace('://', `://execfleet-${user}:${encodeURIComponent(PASSWORD)}@`);
}

export default function wrapRedisServer() {
  const directory = mkdtempSync(join(tmpdir(), 'ef-acl-'));
  chmodSync(directory, 0o755);
  const real = execFileSync('/bin/sh', ['-c', 'command -v redis-server'], { encoding: 'utf8' }).trim();
  // A local fleet's own processes do not sign in, and so get no more than a worker and a notary do.
  const anonymous = `${rulesOf('worker').replace('execfleet-worker', 'default')} (${rulesOf('notary').replace(/^.* on /, '')}) nopass\n`;
  writeFileSync(join(directory, 'users.acl'), aclFileText() + anonymous);
  const wrapper = `#!/bin/sh\nexec '${real}' "$@" --aclfile '${directory}/users.acl'\n`;
  writeFileSync(join(directory, 'redis-server'), wrapper, { mode: 0o755 });
  process.env.PLAIN_REDIS_SERVER = real;
  process.env.PATH = `${directory}:${process.env.PATH}`;
  return () => rmSync(directory, { recursive: true });
}
