// The launcher on other C libraries, and with older headers than those of the kernel that it needs.
import { readFileSync, rmSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { execa } from 'execa';
import { beforeAll, describe, expect, test } from 'vitest';
import { debian11Compiler, glibc228Compiler, muslCompiler } from '../../infra/bootstrap/other-compilers.mjs';
import { openHarness } from '../conformance/cases.ts';
import { testLauncher } from '../conformance/in-vitest.ts';
import { temporaryDirectory } from '../support/host/temporary.ts';

const SOURCE = resolve('packages/sandbox/launcher');
const FLAGS = ['-std=gnu11', '-D_GNU_SOURCE'];

async function build(compiler: string, file: string): Promise<void> {
  await execa('node', ['packages/sandbox/build-launcher.mjs', '--strict', '--to', file], { env: { CC: compiler } });
}

// Asks for every optional rule, and prints each filter in place of installing it.
const PRINT_FILTERS = `
#include "${SOURCE}/common/kernel.h"
#include <stdbool.h>
#include <stdio.h>
void seccomp_apply(const void *plan);
bool is_contained = true;
const void *plan_find(void) { return ""; }
bool plan_has_quota(void) { return true; }
long __wrap_syscall(long call, int mode, int flags, const struct sock_fprog *program) {
  for (size_t at = 0; at < program->len * sizeof *program->filter; at++) printf("%02x", ((unsigned char *)program->filter)[at]);
  return 0;
}
int main(void) { seccomp_apply(NULL); }`;

async function filtersFrom(compiler: string): Promise<string> {
  const cwd = temporaryDirectory();
  const sources = ['isolation/seccomp.c', 'isolation/call_filter.c', 'common/fail.c'].map((file) => join(SOURCE, file));
  const link = (...flags) =>
    execa(compiler, [...FLAGS, ...flags, '-Wl,--wrap=syscall', ...sources, '-xc', '-'], { cwd, input: PRINT_FILTERS });
  // Each of the old C libraries links in only one of the two ways.
  await link('-static').catch(() => link());
  return (await execa('./a.out', { cwd })).stdout;
}

test.for([
  ['musl', muslCompiler],
  ["Debian 11's headers", debian11Compiler],
  ['glibc 2.28 and the headers of Linux 4.18', glibc228Compiler],
])('with %s it compiles without a warning, refuses the same calls and runs a job', async ([name, find], { skip }) => {
  const compiler = process.arch === 'x64' ? find() : undefined;
  if (!compiler) console.warn(`SKIPPED: this host cannot fetch ${name}`);
  skip(!compiler);
  const launcherPath = join(temporaryDirectory(), 'execfleet-launcher');
  await build(compiler, launcherPath);

  const filters = await filtersFrom(compiler);
  expect(filters.length).toBeGreaterThan(1000);
  expect(filters).toBe(await filtersFrom('cc'));

  const { output, close } = await openHarness({ launcherPath, slowdown: 1 });
  expect(await output('grep ^Seccomp: /proc/self/status').finally(close)).toBe('Seccomp:\t2\n');
});

test("every number and size in kernel.h is the one in the kernel's own headers", async () => {
  const text = readFileSync(join(SOURCE, 'common/kernel.h'), 'utf8');
  const numbers = [...text.matchAll(/(\w+) = |^#define (\w+) /gm)].map(([, member, macro]) => member ?? macro);
  const sizes = [...text.matchAll(/^struct .*?(\w+) \{/gm)].map(([, name]) => `sizeof(struct ${name})`);
  // That structure grows with Landlock's versions, and the other name is the C library's.
  const checked = [...numbers, ...sizes].filter((name) => !/landlock_ruleset_attr|MNT_DETACH/.test(name));
  expect(checked.length).toBeGreaterThan(60);

  async function valuesFrom(compiler: string, headers: string[], expressions: string[]): Promise<object> {
    const cwd = temporaryDirectory();
    const includes = ['stdio.h', ...headers].map((header) => `#include <${header}>\n`).join('');
    const prints = expressions.map((expression) => `printf("%lu\\n", (unsigned long)${expression});`).join('');
    await execa(compiler, [...FLAGS, '-xc', '-'], { cwd, input: `${includes}int main(void) { ${prints} }` });
    const { stdout } = await execa('./a.out', { cwd, lines: true });
    return Object.fromEntries(checked.map((name, at) => [name, stdout[at]]));
  }
  const headers = 'audit capability close_range fcntl filter landlock mount netlink openat2 sched seccomp unistd';
  expect(await valuesFrom(muslCompiler(), [join(SOURCE, 'common/kernel.h')], checked)).toEqual(
    await valuesFrom(
      'cc',
      headers.split(' ').map((name) => `linux/${name}.h`),
      checked.map((name) => name.replace(/^NR_/, '__NR_')),
    ),
  );
});

describe('built with musl', () => {
  const name = 'execfleet-launcher-musl';
  const file = resolve('packages/sandbox/dist', name);
  beforeAll(async () => {
    await build(muslCompiler(), file);
    return () => rmSync(file);
  });
  testLauncher(name);
});
