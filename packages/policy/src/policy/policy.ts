import {
  type Capability,
  DEFAULT_CEILINGS,
  DEFAULT_QUEUE_BOUNDS,
  digestOf,
  type HostRule,
  hostRuleOf,
  type Limits,
  parseOrThrow,
  type QueueBounds,
  RESULTS_SHARE,
  type Restriction,
  SESSION_DEFAULTS,
  TMP,
  withoutUndefined,
} from '@execfleet/protocol';
import { type GuardSettings, guardSettings } from '../guard/settings.ts';
import { type Languages, languagesFrom } from '../languages/language-table.ts';
import { isSystemToolchain } from './conflicts.ts';
import type { HostEntry } from './egress-schema.ts';
import { type PolicyDocument, policySchema } from './policy-schema.ts';

const CALLBACK_DEFAULTS = { attempts: 12, timeoutMs: 15_000 };

/** The operator's rules, with every default filled in. */
export interface Policy {
  commands: { name: string; capabilities: Capability[] }[];
  images: ReadonlyMap<string, NonNullable<PolicyDocument['images']>[string]>;
  defaultImage: string | undefined;
  mounts: PolicyDocument['mounts'];
  /** The entries of `mounts` that only give a `bin` and `env` to a directory in the host's /usr. */
  systemToolchains: PolicyDocument['mounts'];
  /** Further files of the host's own that every job on its /usr sees. */
  systemPaths: string[];
  scratch: string[];
  hosts: HostRule[];
  restrictions: Restriction[];
  inspectTls: true | HostRule[];
  callbacks: { hosts: HostRule[]; attempts: number; timeoutMs: number };
  dockerSocket: string | undefined;
  guard: GuardSettings;
  /** For the shell tool at the gateway. 0 means the ceiling. */
  shellToolTimeoutMs: number | undefined;
  python: string;
  shell: string;
  languages: Languages;
  defaults: Partial<Limits>;
  ceilings: Limits;
  queue: QueueBounds;
  workspaceQuotaBytes: number;
  /** How long a workspace that has changed is idle before its worker takes a snapshot. Never, by default. */
  snapshotWhenIdleMs: number | undefined;
  sessions: {
    perWorker: number;
    idleMs: number;
    lifetimeMs: number;
    maxIdleMs: number;
    maxLifetimeMs: number;
    defaults: Partial<Limits>;
  };
  /** Whether live input goes into the audit trail, and not only its size and digest. */
  recordsInput: boolean;
  /** Where a worker reads each secret from. The values are never part of a policy. */
  secrets: PolicyDocument['secrets'];
  /** The digest of the document as canonical JSON, so comments, formatting and line endings do not change it. */
  sha256: string;
}

export function parsePolicy(value: unknown): Policy {
  return policyFrom(parseOrThrow(policySchema, value, 'the policy'));
}

export function policyFrom(document: PolicyDocument): Policy {
  const { sandbox, inspect_tls: inspected } = document;
  const entries = document.hosts.map(restrictionOf);
  const fixed = { memoryBytes: sandbox.memory_limit, cpus: sandbox.cpu_limit, processes: sandbox.max_processes };
  const defaults = {
    ...withoutUndefined({ ...fixed, timeoutMs: sandbox.timeout_seconds }),
    ...withoutUndefined(document.defaults),
  };
  return {
    commands: document.commands,
    images: new Map(Object.entries(document.images ?? {})),
    defaultImage: document.default_image,
    mounts: document.mounts.filter((mount) => !isSystemToolchain(mount)),
    systemToolchains: document.mounts.filter(isSystemToolchain),
    systemPaths: sandbox.system_paths ?? [],
    scratch: [...new Set([TMP, ...sandbox.writable_paths])],
    hosts: entries.map(({ rule }) => rule),
    restrictions: entries.filter(({ methods, paths }) => methods || paths),
    inspectTls: inspected === true || (inspected || []).map(hostRuleOf),
    callbacks: {
      hosts: document.callbacks?.hosts?.map(hostRuleOf) ?? [],
      attempts: document.callbacks?.attempts ?? CALLBACK_DEFAULTS.attempts,
      timeoutMs: document.callbacks?.timeout ?? CALLBACK_DEFAULTS.timeoutMs,
    },
    dockerSocket: document.docker_socket,
    guard: guardSettings(document.tools.exec),
    shellToolTimeoutMs: document.tools.exec.timeout_seconds,
    python: document.python,
    shell: document.shell ?? '/bin/sh',
    languages: languagesFrom(document.languages),
    defaults,
    ceilings: {
      ...DEFAULT_CEILINGS,
      ...withoutUndefined<Partial<Limits>>(fixed),
      ...withoutUndefined(document.ceilings),
    },
    queue: boundsFrom(document),
    workspaceQuotaBytes: document.workspaces.quota,
    snapshotWhenIdleMs: document.workspaces.snapshot_when_idle,
    sessions: sessionRulesFrom(document, defaults),
    recordsInput: document.record_input ?? false,
    secrets: document.secrets,
    sha256: digestOf(document),
  };
}

function restrictionOf(entry: HostEntry): Restriction {
  if (typeof entry === 'string') return { rule: hostRuleOf(entry) };
  return { rule: hostRuleOf(entry.host), methods: entry.methods, paths: entry.paths };
}

function sessionRulesFrom({ sessions = {} }: PolicyDocument, forJobs: Partial<Limits>): Policy['sessions'] {
  const { max_lifetime: maxLifetimeMs = SESSION_DEFAULTS.maxLifetimeMs } = sessions;
  // A job's default CPU time would end a whole session.
  const { cpuMs: _, ...defaults } = forJobs;
  for (const name of ['cpus', 'processes', 'openFiles', 'fileBytes'] as const)
    defaults[name] = Math.max(defaults[name] ?? 0, SESSION_DEFAULTS.limits[name]);
  return {
    perWorker: sessions.max_per_worker ?? SESSION_DEFAULTS.perWorker,
    idleMs: sessions.idle ?? SESSION_DEFAULTS.idleMs,
    lifetimeMs: sessions.lifetime ?? SESSION_DEFAULTS.lifetimeMs,
    maxIdleMs: sessions.max_idle ?? maxLifetimeMs,
    maxLifetimeMs,
    defaults: { ...defaults, ...withoutUndefined(sessions.defaults ?? {}) },
  };
}

function boundsFrom({ queue, workspaces, blobs, sessions, subjects }: PolicyDocument): QueueBounds {
  const { max_bytes: bytes = DEFAULT_QUEUE_BOUNDS.bytes } = queue;
  return {
    perSubject: queue.max_waiting_per_subject,
    perNamespace: queue.max_waiting,
    runningPerSubject: queue.max_running_per_subject,
    runningPerNamespace: queue.max_running,
    bytes,
    resultBytes: queue.max_result_bytes ?? Math.floor(bytes * RESULTS_SHARE),
    retentionMs: queue.retention ?? DEFAULT_QUEUE_BOUNDS.retentionMs,
    workspacesPerSubject: workspaces.max_per_subject,
    sessionsPerSubject: sessions?.max_per_subject ?? DEFAULT_QUEUE_BOUNDS.sessionsPerSubject,
    workspaceIdleMs: workspaces.idle_expiry,
    nodeAwayMs: workspaces.lost_after,
    restoresLost: Number(workspaces.restore_lost ?? false),
    blobBytes: blobs?.quota ?? DEFAULT_QUEUE_BOUNDS.blobBytes,
    blobExpiryMs: blobs?.expiry ?? DEFAULT_QUEUE_BOUNDS.blobExpiryMs,
    ...(subjects && { subjects: subjectBoundsFrom(subjects) }),
  };
}

function subjectBoundsFrom(subjects: NonNullable<PolicyDocument['subjects']>): QueueBounds['subjects'] {
  return Object.entries(subjects).map(([subject, own]) => {
    const rules = { ...subjects['*'], ...own };
    const bounds = {
      perSubject: rules.max_waiting,
      runningPerSubject: rules.max_running,
      workspacesPerSubject: rules.max_workspaces,
      sessionsPerSubject: rules.max_sessions,
      blobBytes: rules.blob_quota,
      weight: rules.weight,
      cpuQuotaMs: rules.cpu_quota?.time,
      quotaPeriodMs: rules.cpu_quota?.per,
    };
    return [subject, bounds];
  });
}
