import { Authorizer, createTokenVerifier, type Verdict } from '@execfleet/policy';
import { isExecfleetError, jobErrorFrom, parseJob } from '@execfleet/protocol';
import { hostResolver, openSandbox } from '@execfleet/sandbox';
import { requireToken, type SettingOverrides } from '@execfleet/sdk/settings';
import { configuredBackEnd, configuredPolicy, configuredTrust } from '../../flags/fleet-config.ts';
import { fleetFiles, fleetSettingsFrom } from '../../flags/settings.ts';
import { errorWithOrigin, openJobFile } from '../../input/job-file.ts';
import { printJson } from '../../output/terminal.ts';
import { interruptSignal } from '../../process/interruption.ts';

export async function check(file: string, flags: SettingOverrides): Promise<void> {
  const settings = fleetSettingsFrom(flags);
  const policy = configuredPolicy(settings);
  const token = requireToken(settings);
  const tokens = createTokenVerifier(configuredTrust(settings), settings.namespace);
  const [backEnd, config] = [configuredBackEnd(settings), { ...policy, hidden: fleetFiles(settings) }];
  // With the docker back end, paths must be resolved inside the image, which takes a container.
  const image =
    backEnd.type === 'docker' ? await openSandbox(backEnd, { ...config, allowMissingCgroup: true }) : undefined;
  const host = image ?? hostResolver(config);
  const authorizer = new Authorizer();

  async function authorizeJob(job: unknown): Promise<Verdict> {
    try {
      if (isExecfleetError(job)) throw job;
      return await authorizer.authorize(parseJob(job), await tokens.verify(token), policy, host);
    } catch (error) {
      return { allowed: false, error: jobErrorFrom(error) };
    }
  }

  const signal = interruptSignal();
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
    await Promise.all([authorizer.close(), image?.close()]);
  }
}
