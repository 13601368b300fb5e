import '../../process/small-heap.ts';
import {
  blobStoreOf,
  imageDirectory,
  nodesDirectory,
  requireRedisUrl,
  type SettingOverrides,
  workerKeyDirectory,
} from '@execfleet/sdk/settings';
import { createLogger } from '@execfleet/telemetry/log';
import { startWorker, type Worker } from '@execfleet/worker';
import { configuredBackEnd, configuredPolicy, configuredTrust } from '../../flags/fleet-config.ts';
import { fleetFiles, fleetSettingsFrom } from '../../flags/settings.ts';
import { serviceSignals } from '../../process/service-signals.ts';
import { endTraceExport } from '../../process/trace-export.ts';

export async function worker(flags: SettingOverrides): Promise<void> {
  const settings = fleetSettingsFrom(flags);
  let running: Worker | undefined;
  const { stopping, serve } = serviceSignals(() => running?.cutDrainShort());
  // It holds no job yet, and may be waiting for a Redis that has gone.
  stopping.addEventListener('abort', () => running ?? process.exit());
  const log = createLogger(settings.logLevel ?? 'info', settings.logFormat);
  running = await startWorker({
    policy: configuredPolicy(settings),
    trust: configuredTrust(settings),
    redisUrl: requireRedisUrl(settings),
    namespace: settings.namespace,
    blobStore: blobStoreOf(settings),
    blobCacheBytes: settings.blobCache,
    keyFile: settings.workerKey,
    keyDirectory: workerKeyDirectory(settings.dir),
    dataDirectory: settings.dataDir,
    nodesDirectory: nodesDirectory(settings.dir),
    imageDirectory: imageDirectory(settings),
    imageCacheBytes: settings.imageCache,
    hidden: fleetFiles(settings),
    allowMissingCgroup: settings.allowMissing === 'cgroup',
    backEnd: configuredBackEnd(settings),
    concurrency: settings.concurrency,
    memoryBudget: settings.memoryBudget,
    labels: settings.label,
    leaseMs: settings.lease,
    drainMs: settings.drain,
    drainWorkspacesMs: settings.drainWorkspaces,
    jobUid: settings.jobUid,
    upstreamProxy: settings.upstreamProxy,
    upstreamBypass: settings.upstreamBypass,
    host: settings.host,
    healthPort: settings.healthPort,
    log,
  });
  await serve({ settings, members: [running], log });
  await running.stop();
  await endTraceExport();
  // With Redis away, BullMQ can be left holding a timer or a socket that it never gives up.
  process.exit();
}
