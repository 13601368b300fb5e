import { launcherBinary, type Sandbox } from '@execfleet/sandbox';
import type { SettingOverrides } from '@execfleet/sdk/settings';
import { checkKeys, checkPolicy } from '../../doctor/access.ts';
import { checkBlobStore } from '../../doctor/blob-store.ts';
import { type Finding, runCheck } from '../../doctor/findings.ts';
import { checkHost, checkSandboxLayers, openTestSandbox } from '../../doctor/isolation.ts';
import { checkRedis } from '../../doctor/redis.ts';
import { checkServing } from '../../doctor/serving.ts';
import { fleetSettingsFrom } from '../../flags/settings.ts';
import { EXIT } from '../../output/exit-codes.ts';
import { printJson, printLines } from '../../output/terminal.ts';
import { readPackageFile } from '../../process/package-files.ts';

const LABELS = { ok: 'ok', warning: 'warning', failed: 'FAILED' };

export async function doctor(flags: SettingOverrides & { json?: boolean; apparmor?: boolean }): Promise<void> {
  if (flags.apparmor)
    return printLines(
      appArmorProfile(await launcherBinary())
        .trimEnd()
        .split('\n'),
    );
  const settings = fleetSettingsFrom(flags);
  let sandbox: Sandbox | undefined;
  const findings = [
    ...(await checkHost()),
    ...(await runCheck('sandbox', async () => {
      sandbox = await openTestSandbox(settings);
      return checkSandboxLayers(sandbox, settings);
    })),
    ...(await checkRedis(settings)),
    ...(await runCheck('blob store', () => checkBlobStore(settings))),
    ...(await checkServing(settings)),
    ...(await checkKeys(settings)),
    ...(await runCheck('policy', () => checkPolicy(settings, sandbox))),
  ];
  await sandbox?.close();

  const isHealthy = findings.every(({ status }) => status !== 'failed');
  if (!isHealthy) process.exitCode = EXIT.failure;
  await (flags.json ? printJson({ ok: isHealthy, findings }) : printLines(describe(findings), true));
}

function describe(findings: Finding[]): string[] {
  const row = (label: string, check: string, text: string): string => `${label.padEnd(8)} ${check.padEnd(13)} ${text}`;
  return findings.flatMap(({ check, status, detail, remedies }, at) => {
    // Consecutive findings with the same remedy, such as a cgroup's three limits, print it only once.
    const isShared = remedies.join() === findings[at + 1]?.remedies.join();
    const lines = detail
      .split('\n')
      .map((line, number) => (number === 0 ? row(LABELS[status], check, line) : row('', '', line)));
    return [...lines, ...(isShared ? [] : remedies.map((remedy) => row('', '', `-> ${remedy}`)))];
  });
}

function appArmorProfile(launcher: string): string {
  const literal = launcher.replace(/[\\"*?[\]{}^@]/g, '\\$&');
  return readPackageFile('apparmor/execfleet').replace(/"\/.*"/, () => `"${literal}"`);
}
