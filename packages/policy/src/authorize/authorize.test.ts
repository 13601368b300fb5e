import { posix } from 'node:path';
import { type Claims, contains, type JobInput, MIB, type PathResolver, parseJob } from '@execfleet/protocol';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { claimsWith } from '../../../../test/support/fixtures/claims.ts';
import { authorize, DEFAULT_GRANTS, type PolicyInput, parsePolicy } from '../index.ts';

const POLICY: PolicyInput = {
  commands: [
    { name: 'grep', capabilities: ['ShellRead'] },
    { name: 'cat', capabilities: ['ShellRead', 'FilesystemRead'] },
    { name: 'xz', capabilities: ['ShellWrite'] },
  ],
  mounts: [{ path: '/data' }, { path: '/data/out', mode: 'rw' }, { path: '/tmp/shared', mode: 'rw' }],
};

// A host where /bin is a link to /usr/bin, and xzcat one to xz.
function hostWith(landlock: boolean): PathResolver {
  const real = (path: string) =>
    posix
      .resolve('/usr/bin', path)
      .replace(/^\/bin\//, '/usr/bin/')
      .replace(/xzcat$/, 'xz');
  return {
    host: { links: new Map([['/bin', '/usr/bin']]), landlock },
    resolve: async ({ program, cwd, commands }) => ({
      program: { path: program, realPath: real(program) },
      realCwd: real(cwd),
      sameFileAs: commands.filter((name) => real(name) === real(program)),
    }),
  };
}

const verdictOn = (job: JobInput, claims: Partial<Claims> = {}, policy: PolicyInput = {}, landlock = true) =>
  authorize(parseJob(job), claimsWith(claims), parsePolicy({ ...POLICY, ...policy }), hostWith(landlock));

async function planOf(...args: Parameters<typeof verdictOn>) {
  const verdict = await verdictOn(...args);
  if (!verdict.allowed) throw new Error(verdict.error.message);
  return verdict.plan;
}

const denied = (code: string, message: RegExp) => ({
  allowed: false,
  error: expect.objectContaining({ code, message: expect.stringMatching(message) }),
});
const grep = { argv: ['grep', 'x'] };

describe('capabilities', () => {
  test('a token needs the Exec tool', async () => {
    expect(await verdictOn(grep, { tools: ['Read'] })).toEqual(denied('permission_denied', /Exec/));
    expect((await verdictOn(grep, { tools: ['*'] })).allowed).toBe(true);
  });

  test.each<[JobInput, Claims['caps']]>([
    [{ shell: 'ls' }, ['ShellExecute']],
    [{ python: 'pass' }, ['PythonExec']],
    [{ argv: ['cat'] }, ['ShellRead', 'FilesystemRead']],
    [{ argv: ['/bin/cat'] }, ['ShellRead', 'FilesystemRead']],
    [{ ...grep, env: { LD_PRELOAD: 'a.so' } }, ['ShellRead', 'ShellExecute']],
  ])('%j needs exactly %j', async (job, caps) => {
    expect((await planOf(job, { caps })).capabilities).toEqual(caps);
    for (const withheld of caps) {
      const verdict = await verdictOn(job, { caps: claimsWith().caps.filter((capability) => capability !== withheld) });
      expect(verdict).toEqual(denied('permission_denied', new RegExp(`--cap ${withheld}`)));
    }
  });

  test('writing without deleting needs Landlock', async () => {
    const caps: Claims['caps'] = ['ShellRead', 'FilesystemWrite'];
    expect((await planOf(grep, { caps })).removableIn).toEqual(['/dev/shm', '/tmp']);
    expect(await verdictOn(grep, { caps }, {}, false)).toEqual(denied('sandbox_unavailable', /Landlock/));
    expect((await planOf(grep, { caps: [...caps, 'FilesystemDelete'] }, {}, false)).removableIn).toBeUndefined();
    expect((await planOf(grep, { caps: ['ShellRead'] }, {}, false)).removableIn).toBeUndefined();
  });
});

describe('the allowlist', () => {
  const withWildcard = {
    commands: [...(POLICY.commands ?? []), { name: '*', capabilities: ['ShellExecute' as const] }],
  };

  test('refuses other programs, and says what it allows', async () => {
    expect(await verdictOn({ argv: ['rm'] })).toEqual(denied('permission_denied', /"rm".*grep, cat, xz/));
    expect(await verdictOn({ argv: ['/workspace/grep'] })).toEqual(denied('permission_denied', /not among/));
    expect(await verdictOn(grep, {}, { commands: [] })).toEqual(denied('permission_denied', /it has none/));
  });

  test('does not govern shell and python jobs', async () => {
    expect((await planOf({ python: 'pass' }, {}, { commands: [], python: '/usr/bin/pypy' })).argv).toEqual([
      '/usr/bin/pypy',
      '-c',
      'pass',
    ]);
  });

  test('"*" stands for other programs only', async () => {
    expect((await planOf({ argv: ['rm'] }, { caps: ['ShellExecute'] }, withWildcard)).capabilities).toEqual([
      'ShellExecute',
    ]);
    expect(await verdictOn(grep, { caps: ['ShellExecute'] }, withWildcard)).toEqual(
      denied('permission_denied', /ShellRead/),
    );
  });

  test('another name for a listed file is not that program, and does not escape its capabilities', async () => {
    expect((await verdictOn({ argv: ['xzcat'] })).allowed).toBe(false);
    expect(await verdictOn({ argv: ['xzcat'] }, { caps: ['ShellExecute'] }, withWildcard)).toEqual(
      denied('permission_denied', /ShellWrite/),
    );
  });
});

describe('limits', () => {
  test('have the documented defaults', async () => {
    expect((await planOf(grep)).limits).toEqual({
      ...{ timeoutMs: 60_000, graceMs: 1000, cpuMs: 60_000, memoryBytes: 512 * MIB, cpus: 1, processes: 128 },
      ...{ fileBytes: 64 * MIB, openFiles: 256, outputBytes: 262_144, scratchBytes: 256 * MIB },
    });
    expect((await planOf({ ...grep, limits: { timeoutMs: 1000, cpus: 2.5 } })).limits.cpuMs).toBe(2500);
  });

  test('above a ceiling are refused, never clamped', async () => {
    expect((await planOf({ ...grep, limits: { timeoutMs: 600_000 } })).limits.timeoutMs).toBe(600_000);
    const timeoutWithin = async (atMost: number) =>
      (await planOf({ ...grep, limits: { timeoutMs: { atMost } } })).limits.timeoutMs;
    expect([await timeoutWithin(50_000), await timeoutWithin(700_000)]).toEqual([50_000, 60_000]);
    expect(await verdictOn({ ...grep, limits: { timeoutMs: 600_001 } })).toEqual(
      denied('permission_denied', /timeoutMs is 600001.*policy's ceiling of 600000/),
    );
    expect(await verdictOn({ ...grep, limits: { processes: 9 } }, { limits: { processes: 8 } })).toEqual(
      denied('permission_denied', /token's ceiling of 8/),
    );
    expect((await verdictOn({ ...grep, limits: { processes: 2000 } }, { limits: { processes: 5000 } })).allowed).toBe(
      false,
    );
  });

  test('left out become the lowest ceiling, if that is below the default', async () => {
    const { limits } = await planOf(
      grep,
      { limits: { timeoutMs: 5000, memoryBytes: 128 * MIB } },
      { ceilings: { memoryBytes: '64m', cpuMs: 100 } },
    );
    expect(limits).toMatchObject({ timeoutMs: 5000, memoryBytes: 64 * MIB, cpuMs: 100, scratchBytes: 32 * MIB });
  });
});

describe('grants', () => {
  const granting = (...written: string[]) => ({
    fs: written.map((each) => ({
      prefix: each.split(':')[0],
      mode: each.endsWith(':rw') ? ('rw' as const) : ('r' as const),
    })),
  });
  const viewWith = async (claims: Partial<Claims>) =>
    (await planOf(grep, claims)).mounts.map(({ path, writable }) => `${path}:${writable ? 'rw' : 'r'}`);

  test('must cover the program and cwd, at directory boundaries and after ..', async () => {
    expect(await verdictOn(grep, granting('/usr/bin/gre'))).toEqual(denied('fs_denied', /the program "grep"/));
    expect(await verdictOn({ shell: 'ls' }, granting('/workspace:rw'))).toEqual(denied('fs_denied', /"\/bin\/sh"/));
    expect((await verdictOn(grep, granting('/bin/grep'))).allowed).toBe(true);
    for (const cwd of ['/database', '/data/../root', '../root', '/tmp']) {
      expect(await verdictOn({ ...grep, cwd }, granting('/usr', '/data'))).toEqual(denied('fs_denied', /^cwd/));
    }
    expect((await verdictOn({ ...grep, cwd: '/data/a' }, granting('/usr', '/data'))).allowed).toBe(true);
  });

  test('give nothing that the policy does not offer', async () => {
    expect(await verdictOn({ ...grep, cwd: '/root' }, granting('/:rw'))).toEqual(denied('fs_denied', /^cwd/));
    expect(await viewWith(granting('/usr:rw', '/data:rw', '/root:rw'))).toEqual([
      '/data:r',
      '/data/out:rw',
      '/tmp:rw',
      '/usr:r',
    ]);
  });

  test('for /tmp do not reach a host directory that lies under it', async () => {
    expect(await viewWith({ fs: [...DEFAULT_GRANTS] })).not.toContain('/tmp/shared:rw');
    expect(await viewWith(granting('/usr', '/tmp:rw', '/tmp/shared'))).toContain('/tmp/shared:r');
  });

  test('never yield a host mount that goes beyond the token or the policy', async () => {
    const prefix = fc.constantFrom(
      '/',
      '/data',
      '/data/out',
      '/data/out/a',
      '/data/in',
      '/datab',
      '/tmp',
      '/tmp/shared',
      '/root',
    );
    const grants = fc.array(fc.record({ prefix, mode: fc.constantFrom('r' as const, 'rw' as const) }), {
      maxLength: 4,
    });
    const caps = fc.subarray<Claims['caps'][number]>(['FilesystemRead', 'FilesystemWrite']);
    let seen = 0;
    const property = fc.asyncProperty(grants, caps, async (fs, held) => {
      const { mounts } = await planOf(grep, {
        fs: [{ prefix: '/usr', mode: 'r' }, ...fs],
        caps: ['ShellRead', ...held],
      });
      for (const { path, writable } of mounts.filter(({ kind }) => kind === 'host')) {
        seen++;
        expect(held).toEqual(
          expect.arrayContaining(writable ? ['FilesystemRead', 'FilesystemWrite'] : ['FilesystemRead']),
        );
        expect(fs.some((grant) => contains(grant.prefix, path) && (!writable || grant.mode === 'rw'))).toBe(true);
        expect(POLICY.mounts?.some((mount) => contains(mount.path, path) && (!writable || mount.mode === 'rw'))).toBe(
          true,
        );
      }
    });
    await fc.assert(property, { seed: 1, numRuns: 300 });
    expect(seen).toBeGreaterThan(50);
  });
});
