import { DEFAULTS } from '@execfleet/protocol/defaults';
import type { Command } from 'commander';
import {
  CLIENT_FLAGS,
  GATEWAY_FLAGS,
  LOG_FLAGS,
  NOTARY_FLAGS,
  POLICY_FLAGS,
  SANDBOX_FLAGS,
  SERVER_FLAGS,
  WORKER_FLAGS,
} from '../flags/setting-flags.ts';
import { command } from './command-builder.ts';

export function addFleetCommands(program: Command): void {
  command(program, 'status', 'show the queue and the workers', CLIENT_FLAGS)
    .option('--json', 'print it as JSON')
    .action(async (flags) => (await import('../commands/admin/status.ts')).status(flags));

  const doctorFlags = [
    ...POLICY_FLAGS,
    'redisUrl',
    'publicKeys',
    'token',
    'workerKey',
    'dataDir',
    'imageDir',
    'blobStore',
    ...SANDBOX_FLAGS,
    'allowMissing',
  ] as const;
  command(program, 'doctor', 'check the sandbox, Redis, the keys and the policy', doctorFlags)
    .option('--json', 'print the findings as JSON')
    .option('--apparmor', "print the launcher's AppArmor profile instead")
    .action(async (flags) => (await import('../commands/admin/doctor.ts')).doctor(flags));

  command(program, 'init', 'write the keys, settings and policy of a fleet that lasts', [
    'dir',
    'redisUrl',
    'namespace',
  ]).action(async (flags) => (await import('../commands/admin/init.ts')).init(flags));

  command(program, 'dev', 'run a whole local fleet in the foreground', [
    ...POLICY_FLAGS,
    ...WORKER_FLAGS,
    ...GATEWAY_FLAGS,
    ...NOTARY_FLAGS,
    ...LOG_FLAGS,
  ]).action(async (flags) => (await import('../commands/services/dev.ts')).dev(flags));

  const member = [...POLICY_FLAGS, 'redisUrl', 'publicKeys'] as const;
  const worker = command(program, 'worker', 'take jobs from a fleet and run them', [
    ...member,
    ...WORKER_FLAGS,
    'drainWorkspaces',
    'allowMissing',
    'workerKey',
    'healthPort',
    'host',
    ...LOG_FLAGS,
  ]).action(async (flags) => (await import('../commands/services/worker.ts')).worker(flags));
  command(worker, 'drain', "move a node's workspaces to the blob store", [...CLIENT_FLAGS, 'dataDir'])
    .argument('[node]', "its id, or its worker's (default: the one node of these settings)")
    .option('--json', 'print the outcome as JSON')
    .action(async (node, flags) => (await import('../commands/admin/drain.ts')).drain(node, flags));

  command(program, 'gateway', 'serve a fleet over HTTP, with its console', [
    ...member,
    ...GATEWAY_FLAGS,
    'blobStore',
    'drain',
    'notaryUrl',
    'notaryDir',
    'notaryPublicKey',
    ...LOG_FLAGS,
  ]).action(async (flags) => (await import('../commands/services/gateway.ts')).gateway(flags));

  const notaryFlags = [
    'dir',
    'redisUrl',
    'namespace',
    'notaryDir',
    'notaryKey',
    'formerKeys',
    'archiveStore',
    'auditRetention',
    ...NOTARY_FLAGS,
    'publicKeys',
    'verifierUrl',
  ] as const;
  command(program, 'notary', 'seal the audit trail, archive it and serve it', [
    ...notaryFlags,
    ...SERVER_FLAGS,
    ...LOG_FLAGS,
  ])
    .option('--port <n>', `the port of its API; 0 picks a free one (default: ${DEFAULTS.notaryPort})`)
    .action(async (flags) => (await import('../commands/services/notary.ts')).notary(flags));
}
