// Drives the built command line, as a user would.
import { chmodSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { execa, type Options } from 'execa';
import { DEFAULT_GRANTS } from 'execfleet';
import { onTestFinished } from 'vitest';
import { temporaryDirectory } from '../host/temporary.ts';
import { asUser } from '../redis/acl.ts';

export const BIN = resolve('dist/cli.js');

export const toLines = (values: unknown[]): string => values.map((value) => `${JSON.stringify(value)}\n`).join('');
export const parseLines = (text: string) =>
  text
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));

/** Stops a service as an operator would. */
export function stop({ subprocess }) {
  subprocess.kill('SIGTERM');
  return subprocess;
}

/** Runs commands with `dir` as their state directory. What is still running when the test ends is stopped. */
export function commandLine(dir = temporaryDirectory(), variables: Record<string, string> = {}, bin = BIN) {
  function cli(args: string[], options: Options = {}) {
    const given = { EXECFLEET_DIR: dir, ...variables, ...options.env };
    const env = { ...leastPrivilege(args, given), ...given };
    const subprocess = execa(process.execPath, [bin, ...args], {
      reject: false,
      stripFinalNewline: false,
      input: '',
      ...options,
      env,
    });
    onTestFinished(async () => {
      subprocess.kill('SIGCONT');
      subprocess.kill('SIGTERM');
      await subprocess;
    });
    return subprocess;
  }

  /** Resolves once the command has printed `ready` on `stream`. */
  async function started(args: string[], ready: RegExp, stream: 'stdout' | 'stderr' = 'stderr', env = {}) {
    const subprocess = cli(args, { env });
    let text = '';
    subprocess[stream]?.on('data', (chunk) => {
      text += chunk;
    });
    const printed = (pattern: RegExp, { fromNow = false } = {}) =>
      new Promise<void>((resolve, reject) => {
        const start = fromNow ? text.length : 0;
        const check = () => pattern.test(text.slice(start)) && subprocess[stream]?.off('data', check) && resolve();
        subprocess[stream]?.on('data', check);
        check();
        void subprocess.then(({ stderr }) => reject(new Error(`it ended without printing ${pattern}: ${stderr}`)));
      });
    await printed(ready);
    const lastLines = () => text.split('\n').slice(-8).join('\n');
    return { subprocess, printed, lastLines, match: ready.exec(text) };
  }

  return {
    dir,
    cli,
    started,
    dev: (...args: string[]) => started(['dev', '--port', '0', ...args], /execfleet: ready/),
    async worker(...args: string[]) {
      const running = await started(['worker', '--allow-missing', 'cgroup', ...args], /^.*worker ready.*$/m);
      return { ...running, health: /http:[/\d.:]+/.exec(running.match?.[0] ?? '')?.[0] };
    },
    async gateway(...args: string[]) {
      const running = await started(['gateway', '--port', '0', ...args], /(?=.*gateway ready).*?(https?:\/\/[\d.:]+)/);
      return { ...running, url: running.match?.[1] ?? '' };
    },
    async notary(...args: string[]) {
      const running = await started(['notary', '--port', '0', ...args], /(?=.*notary ready).*?(https?:\/\/[\d.:]+)/);
      return { ...running, url: running.match?.[1] ?? '' };
    },
    async witness(...args: string[]) {
      const running = await started(['witness', '--port', '0', ...args], /(?=.*witness ready).*?(https?:\/\/[\d.:]+)/);
      return { ...running, url: running.match?.[1] ?? '' };
    },
    setting: (name: string) =>
      new RegExp(`^EXECFLEET_${name}=(.*)$`, 'm').exec(readFileSync(join(dir, 'env'), 'utf8'))?.[1] ?? '',
  };
}

/** A command that would use a local fleet's Redis signs in as the weakest user that can do its work. */
function leastPrivilege([command = '', ...args]: string[], env: Record<string, string | undefined>) {
  const file = join(env.EXECFLEET_DIR ?? '', 'env');
  const local = /^EXECFLEET_REDIS_URL=(unix:.*)\n(?=[\s\S]*^EXECFLEET_WRITTEN_BY=)/m;
  const url = existsSync(file) ? local.exec(readFileSync(file, 'utf8'))?.[1] : undefined;
  if (!url || env.EXECFLEET_URL || args.includes('--dir')) return {};
  const user =
    command === 'worker' || command === 'notary'
      ? command
      : ['audit', 'status'].includes(command)
        ? 'consumer'
        : 'producer';
  return { EXECFLEET_REDIS_URL: asUser(user, url) };
}

/** A host directory that jobs can write to, and a policy that allows that and any program. */
export function sharedHost(more: object = {}) {
  const path = temporaryDirectory();
  chmodSync(path, 0o777);
  const policy = {
    commands: [{ name: '*', capabilities: [] }],
    mounts: [{ path, mode: 'rw' as const }],
    tools: { exec: { enable_deny_patterns: false } },
    ...more,
  };
  const policyFile = join(temporaryDirectory(), 'policy.yaml');
  writeFileSync(policyFile, JSON.stringify(policy));
  return { path, policy, policyFile, grants: [...DEFAULT_GRANTS, { prefix: path, mode: 'rw' as const }] };
}
