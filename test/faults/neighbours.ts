// A noisy tenant beside a quiet one. Nothing else goes wrong meanwhile, so the quiet one needs no retries.
import { execa } from 'execa';
import { connect } from 'execfleet';
import { onTestFinished } from 'vitest';
import { beacon } from '../support/servers/beacon.ts';
import type { Fleet } from './fleet.ts';

export async function runNeighbours({ url, tokenFor, directory }: Fleet, volleys: number) {
  const quiet = await connect({ url, token: await tokenFor('quiet') });
  onTestFinished(quiet.close);
  const sent: { id?: string; wanted: string; refusal?: string }[] = [];
  async function submit(script: string, more = {}) {
    const wanted = `job ${sent.length}\n`;
    const job = { shell: `${script}; cat`, stdin: wanted, limits: { memoryBytes: '32m', timeoutMs: '10m' }, ...more };
    const handle = await quiet.submit(job).catch((error) => void sent.push({ wanted, refusal: error.message }));
    if (handle) sent.push({ id: handle.id, wanted });
    return handle;
  }

  // One job holds its lease throughout.
  const long = beacon(directory);
  await submit(long.wait);
  await long.started;
  const env = { EXECFLEET_URL: url, EXECFLEET_TOKEN: await tokenFor('noisy') };
  const noisy = execa(process.execPath, ['test/faults/noisy.mjs', String(volleys)], { env, reject: false });
  onTestFinished(() => void noisy.kill('SIGKILL'));
  while (noisy.exitCode === null && noisy.signalCode === null) {
    const handle = await submit('sleep 0.1', { files: { input: Buffer.alloc(2 ** 20) } });
    // The checker reports the refusal. A client that has been closed would refuse for ever, without yielding.
    if (!handle) break;
    await handle.result();
  }
  try {
    long.release();
  } catch (error) {
    // The job has died, and the checker reports its result.
    if (error.code !== 'ENXIO') throw error;
  }

  const { failed, stdout, stderr } = await noisy;
  if (failed) throw new Error(stderr);
  // Read only now, as a grader that comes back later would.
  const jobs = await Promise.all(
    sent.map(async (each) => ({ ...each, result: each.id && (await quiet.result(each.id)) })),
  );
  return { noise: JSON.parse(stdout), quiet: jobs };
}
