import { pullImage, stampOf } from '@execfleet/images';
import { Authorizer, createTokenVerifier, imageFor, type Verdict } from '@execfleet/policy';
import { isExecfleetError, jobErrorFrom, type PathResolver, parseJob } from '@execfleet/protocol';
import { hostResolver, openSandbox, type Sandbox } from '@execfleet/sandbox';
import { requireToken, type SettingOverrides } from '@execfleet/sdk/settings';
import {
  configuredBackEnd,
  configuredImageCache,
  configuredPolicy,
  configuredTrust,
} from '../../flags/fleet-config.ts';
import { fleetFiles, fleetSettingsFrom } from '../../flags/settings.ts';
import { errorWithOrigin, openJobFile } from '../../input/job-file.ts';
import { printImageProgress } from '../../output/image-progress.ts';
import { printJson } from '../../output/terminal.ts';
import { interruptSignal } from '../../process/interruption.ts';

export async function check(file: string, flags: SettingOverrides): Promise<void> {
  const settings = fleetSettingsFrom(flags);
  const policy = configuredPolicy(settings);
  const token = requireToken(settings);
  const tokens = createTokenVerifier(configuredTrust(settings), settings.namespace);
  const [backEnd, config] = [configuredBackEnd(settings), { ...policy, hidden: fleetFiles(settings) }];
  // Paths must be resolved inside an image, which takes a container or, to unpack the image, a sandbox.
  const needsSandbox = backEnd.type === 'docker' || policy.images.size > 0;
  const sandbox = needsSandbox
    ? await openSandbox(backEnd, { ...config, jobUid: settings.jobUid, allowMissingCgroup: true })
    : undefined;
  const host = sandbox ?? hostResolver(config);
  const authorizer = new Authorizer();
  const signal = interruptSignal();
  const images = new Map<string, Promise<PathResolver>>();

  // The image stays held until this process ends.
  async function openImage(name: string, within: Sandbox): Promise<PathResolver> {
    const [cache, source] = [configuredImageCache(settings, within), policy.images.get(name)?.source ?? ''];
    const cached = cache.find(source, await stampOf(source));
    const onProgress = printImageProgress.bind(null, name);
    const image =
      cached && cache.hold(cached) ? cached : (await pullImage(cache, source, { signal, onProgress })).image;
    return within.inImage(cache.asRoot(image, name));
  }

  async function authorizeJob(written: unknown): Promise<Verdict> {
    try {
      if (isExecfleetError(written)) throw written;
      const [job, claims] = [parseJob(written), await tokens.verify(token)];
      const name = imageFor(job, claims, policy);
      if (name !== undefined && sandbox && !images.has(name)) images.set(name, openImage(name, sandbox));
      return await authorizer.authorize(job, claims, policy, (await images.get(name ?? '')) ?? host);
    } catch (error) {
      return { allowed: false, error: jobErrorFrom(error) };
    }
  }

  try {
    for await (const { origin, job } of await openJobFile(file, signal)) {
      const verdict = await authorizeJob(job);
      await printJson({
        allowed: verdict.allowed,
        error: verdict.allowed ? null : errorWithOrigin(origin, verdict.error),
      });
      signal.throwIfAborted();
    }
  } finally {
    await Promise.all([authorizer.close(), sandbox?.close()]);
  }
}
