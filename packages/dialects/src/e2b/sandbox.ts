// A sandbox is a workspace, and while it runs also the session that holds that workspace.
import { envSchema, type JobInput, MIB, SESSION_TIME_RANGE, type SessionStatus } from '@execfleet/protocol';
import { z } from 'zod';
import { unsupported } from './errors.ts';
import { egressSchema, networkOf } from './network.ts';
import { HOME } from './users.ts';

/** The SDK turns features on by it. This one has raw uploads and CloseStdin, and no metadata on files. */
const ENVD_VERSION = '0.5.7';

const WORKSPACE_PREFIX = 'e2b-';

/** What the SDKs ask for when the program names no template. */
export const DEFAULT_TEMPLATES = ['base', 'code-interpreter-v1'];

export const DEFAULT_TIMEOUT_S = 300;

export const timeoutSchema = z
  .int()
  .min(0)
  .max(SESSION_TIME_RANGE.max / 1000);

const ingressSchema = z.object({
  allowPublicTraffic: z.boolean().default(true),
  maskRequestHost: z
    .string()
    .regex(/^[\w.:${}[\]-]{1,255}$/, 'must be a host name, perhaps with a port')
    .optional(),
});

export const newSandboxSchema = z.object({
  templateID: z.string().min(1).max(256),
  timeout: timeoutSchema.default(DEFAULT_TIMEOUT_S),
  metadata: z.record(z.string(), z.string()).default({}),
  envVars: envSchema.default({}),
  allow_internet_access: z.boolean().optional(),
  network: z
    .object({ ...egressSchema.shape, ...ingressSchema.shape, httpsPorts: z.array(z.unknown()).optional() })
    .prefault({}),
  autoPause: z.boolean().default(false),
  autoResume: z.object({ enabled: z.boolean() }).default({ enabled: false }),
  mcp: z.unknown().optional(),
  iam: z.unknown().optional(),
  volumeMounts: z.array(z.unknown()).default([]),
});

/** All that it takes to open the sandbox again. */
export const settingsSchema = z.object({
  ...newSandboxSchema.pick({ templateID: true, timeout: true, metadata: true, envVars: true, autoPause: true }).shape,
  ...ingressSchema.shape,
  autoResume: z.boolean(),
  image: z.string().optional(),
  isRoot: z.boolean(),
  egress: egressSchema,
});

/** As its last session had them. */
export const factsSchema = z.object({
  startedAt: z.string(),
  endAt: z.string(),
  cpuCount: z.number(),
  memoryMB: z.number(),
});

export type Settings = z.output<typeof settingsSchema>;
export type Facts = z.output<typeof factsSchema>;

/** All but what comes from its template. Throws for what is not supported. */
export function settingsOf({
  network,
  autoResume,
  mcp,
  iam,
  volumeMounts,
  allow_internet_access,
  ...rest
}: z.output<typeof newSandboxSchema>): Settings {
  if (mcp !== undefined) throw unsupported("E2B's MCP gateway", 'start the MCP server as a command, and use its port');
  if (iam !== undefined) throw unsupported('workload identity', "the policy's secrets can inject a credential");
  if (volumeMounts.length > 0) throw unsupported('volumes', "the operator can add a directory to the policy's mounts");
  if (network.httpsPorts?.length) throw unsupported('ports that serve HTTPS', 'serve plain HTTP in the sandbox');
  const egress = { ...network, allow_internet_access };
  networkOf(egress);
  return settingsSchema.parse({ ...rest, ...network, isRoot: false, autoResume: autoResume.enabled, egress });
}

export function isSandboxId(id: string): boolean {
  return /^[\da-f]{32}$/.test(id);
}

export function workspaceOf(id: string): string {
  return WORKSPACE_PREFIX + id;
}

export function sandboxIdOf(workspace: string): string | undefined {
  return workspace.startsWith(WORKSPACE_PREFIX) ? workspace.slice(WORKSPACE_PREFIX.length) : undefined;
}

/** A sandbox never ends for being idle. */
export function timesFor(seconds: number): { idleMs: number; lifetimeMs: number } {
  const ms = Math.max(seconds * 1000, SESSION_TIME_RANGE.min);
  return { idleMs: ms, lifetimeMs: ms };
}

export function sessionJob(id: string, settings: Settings): JobInput {
  const { image, isRoot, envVars: env, metadata, timeout, autoPause, egress } = settings;
  const keepWorkspace = autoPause ? 'always' : 'if-closed';
  return {
    openSession: { ...timesFor(timeout), network: networkOf(egress), home: HOME, keepWorkspace },
    ...{ workspace: workspaceOf(id), persist: 'all', image, user: isRoot ? 'root' : 'job', cwd: HOME, env, metadata },
  };
}

export function factsOf({ openedAt = '', expiresAt = '', limits = {} }: SessionStatus): Facts {
  const { cpus = 0, memoryBytes = 0 } = limits;
  return { startedAt: openedAt, endAt: expiresAt, cpuCount: Math.ceil(cpus), memoryMB: Math.round(memoryBytes / MIB) };
}

export interface SandboxView extends Facts {
  sandboxID: string;
  templateID: string;
  state: 'running' | 'paused';
  metadata: Record<string, string>;
}

/** Some clients insist on every field of E2B's schema, so `clientID` and `diskSizeMB` are there too. */
export function viewOfSandbox(id: string, settings: Settings, facts: Facts, isRunning: boolean): SandboxView {
  const { templateID, metadata, egress, allowPublicTraffic, maskRequestHost, autoPause, autoResume } = settings;
  const { allowOut, denyOut, allow_internet_access: allowInternetAccess } = egress;
  const more = {
    ...{ clientID: 'execfleet', envdVersion: ENVD_VERSION, diskSizeMB: 0, volumeMounts: [] },
    ...{ allowInternetAccess, network: { allowOut, denyOut, allowPublicTraffic, maskRequestHost } },
    lifecycle: { onTimeout: autoPause ? 'pause' : 'kill', autoResume },
  };
  return { sandboxID: id, templateID, state: isRunning ? 'running' : 'paused', metadata, ...facts, ...more };
}
