import { readFileSync } from 'node:fs';
import { parsePolicy } from '@execfleet/policy';
import type { PathResolver } from '@execfleet/protocol';
import { expect } from 'vitest';
import { analyzeScript, type ShellJob } from '../../packages/policy/src/guard/guard.ts';
import { descendantsOf } from './host/host-traces.ts';

/** The script's refusal, or 'allowed', however much it takes to tell. */
export function verdictOn(source: string, exec: object = {}, job: Partial<ShellJob> = {}, steps = Infinity) {
  const policy = parsePolicy({ mounts: [{ path: '/srv/project' }], tools: { exec } });
  return analyzeScript({ source, cwd: '/workspace', env: { HOME: '/tmp' }, ...job }, policy, steps);
}

/** The rule that refuses the script, or 'allowed'. */
export function ruleFor(source: string, exec: object = {}, job: Partial<ShellJob> = {}): string {
  const verdict = verdictOn(source, exec, job);
  if (typeof verdict === 'string') return verdict;
  expect(verdict.code).toBe('guard_blocked');
  expect(verdict.message).toContain(verdict.details.rule);
  expect(verdict.message).toMatch(/To allow it, the (policy .* tools\.exec\.\w+|job .* guard\.restrict)/);
  return verdict.details.rule ?? '';
}

export const RESTRICTED = { restrict_to_workspace: true };

/** A host with no links. */
export const BARE_HOST: PathResolver = {
  host: { links: new Map(), landlock: true },
  resolve: async ({ program, cwd }) => ({
    program: { path: program, realPath: program },
    realCwd: cwd,
    sameFileAs: [],
  }),
};

export function guardProcessesOf(parent: number) {
  return descendantsOf(parent).filter(({ pid }) => {
    try {
      return readFileSync(`/proc/${pid}/cmdline`, 'utf8').includes('guard-process.js');
    } catch {
      return false;
    }
  });
}
