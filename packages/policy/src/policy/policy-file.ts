import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { ExecfleetError, quote } from '@execfleet/protocol';
import { z } from 'zod';
import { conflictsIn } from './conflicts.ts';
import { type HostEntry, hostsSchema } from './egress-schema.ts';
import { type Policy, policyFrom } from './policy.ts';
import { policySchema } from './policy-schema.ts';
import { readTextFile } from './text-file.ts';
import { readYaml } from './yaml-file.ts';

/** Settings that amend the file. */
export interface PolicyOverrides {
  hostsFile?: string;
  memoryLimit?: number;
  cpuLimit?: number;
  /** The source of an image to make the default one. */
  image?: string;
  /** Directories to mount, each with its `bin` on the PATH. */
  toolchain?: string[];
}

const GIVEN_IMAGE = 'default';

export function loadPolicy(file: string, overrides: PolicyOverrides = {}): Policy {
  return readPolicy(
    readTextFile(file, 'the policy', 'name another with --policy or EXECFLEET_POLICY'),
    file,
    overrides,
  );
}

export function readPolicy(text: string, file: string, overrides: PolicyOverrides = {}): Policy {
  const { hostsFile, memoryLimit, cpuLimit, image, toolchain = [] } = overrides;
  const { hosts, sandbox, mounts, ...rest } = readYaml(text, file, policySchema, 'the policy');
  const document = {
    ...rest,
    ...(image && {
      images: { ...rest.images, [GIVEN_IMAGE]: { source: image, root: true } },
      default_image: GIVEN_IMAGE,
    }),
    mounts: [...toolchain.map(toolchainMount), ...mounts],
    hosts: hostsFile === undefined ? hosts : [...hosts, ...loadHosts(hostsFile)],
    sandbox: {
      ...sandbox,
      memory_limit: memoryLimit ?? sandbox.memory_limit,
      cpu_limit: cpuLimit ?? sandbox.cpu_limit,
    },
  };
  for (const [[, index], problem] of conflictsIn(document)) {
    const path = quote(document.mounts[Number(index)]?.path);
    throw new ExecfleetError('invalid_args', `with --toolchain, the mount ${path} ${problem}`, { field: 'toolchain' });
  }
  return policyFrom(document);
}

function toolchainMount(path: string): Policy['mounts'][number] {
  if (existsSync(join(path, 'bin'))) return { path, mode: 'r', bin: ['bin'] };
  const advice = "name one version's own directory, such as what `rustc --print sysroot` or `pyenv prefix` prints";
  const problem = existsSync(path) ? `has no directory bin; ${advice}` : 'does not exist';
  throw new ExecfleetError('invalid_args', `the toolchain ${quote(path)} ${problem}`, {
    field: 'toolchain',
  });
}

/** A list under `hosts:`, a bare list, or one host a line. */
function loadHosts(file: string): HostEntry[] {
  const text = readTextFile(file, 'the hosts file', 'name another with --hosts-file');
  if (/^\s*\{?\s*"?hosts"?\s*:/m.test(text)) {
    return readYaml(text, file, z.strictObject({ hosts: hostsSchema.default([]) }), 'the hosts file').hosts;
  }
  const isYaml = /^\s*(- |\[(?![\da-f:.]+\]))/im.test(text);
  const list = isYaml ? text : text.replace(/^[ \t]*([^#\s]+)/gm, (_, host: string) => `- ${JSON.stringify(host)}`);
  return /^\s*[^#\s]/m.test(list) ? readYaml(list, file, hostsSchema, 'the hosts file') : [];
}
