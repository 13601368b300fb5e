// A program that uses E2B's SDK while the faults go on. Each command adds its number to a file, and prints the file.
import { setTimeout as delay } from 'node:timers/promises';
import { connect } from 'execfleet';
import { onTestFinished } from 'vitest';
import { e2b, keyOf, pointAt } from '../support/fleet/e2b.ts';
import { HOST_CAPABILITIES } from '../support/fleet/fleet.ts';
import type { Fleet } from './fleet.ts';
import { persistently } from './jobs.mjs';

const COMMANDS_PER_SANDBOX = 8;
const PAUSE_MS = 250;
/** Short, since a sandbox whose kill was cut off holds up the drain of its node. */
const LIFETIME_MS = 5000;

/** A command that a fault has cut off has neither. */
export interface Command {
  number: number;
  printed?: number[];
  exitCode?: number;
}

/** The returned function stops that, and gives the commands of each sandbox. */
export async function keepUsingE2b({ waysToStore, tokenFor }: Fleet) {
  const token = await tokenFor('migrant', { capabilities: HOST_CAPABILITIES });
  pointAt(`${waysToStore.gateway.url}/e2b`, keyOf(token));
  const sandboxes: Command[][] = [];
  let goesOn = true;

  async function useOne() {
    const sandbox = await e2b.Sandbox.create({
      timeoutMs: LIFETIME_MS,
      lifecycle: { onTimeout: 'pause', autoResume: true },
    });
    const commands: Command[] = [];
    sandboxes.push(commands);
    for (let number = 0; number < COMMANDS_PER_SANDBOX && goesOn; number++) {
      const ending = await sandbox.commands.run(`echo ${number} >> log && cat log`).catch((error) => error);
      const printed = ending.exitCode === 0 ? ending.stdout.trim().split('\n').map(Number) : undefined;
      commands.push({ number, printed, exitCode: ending.exitCode });
      if (number % 3 === 1) await sandbox.pause().catch(() => {});
      await delay(PAUSE_MS);
    }
    await sandbox.kill();
  }
  const using = (async () => {
    while (goesOn) await useOne().catch(() => delay(PAUSE_MS));
  })();
  onTestFinished(() => {
    goesOn = false;
  });

  return async () => {
    goesOn = false;
    await using;
    // A fault can cut off a create or a kill, and a sandbox that pauses then stays.
    const client = await connect({ ...waysToStore.direct, token });
    onTestFinished(() => client.close());
    for (const { id } of await persistently(() => client.sessions()))
      await persistently(() => client.session(id).close());
    for (const { name } of await persistently(() => client.workspaces()))
      await persistently(() => client.workspace(name).delete());
    return sandboxes;
  };
}

export function* ofE2b({ sandboxes }: { sandboxes: Command[][] }) {
  for (const commands of sandboxes) {
    const known: number[] = [];
    for (const { number, printed, exitCode } of commands) {
      if (exitCode) yield `truthful: an E2B command that cannot fail has the exit code ${exitCode}`;
      if (!printed) continue;
      known.push(number);
      if (new Set(printed).size < printed.length) yield `no second run: an E2B sandbox has the lines ${printed}`;
      if (known.some((each) => !printed.includes(each)))
        yield `kept: an E2B sandbox has ${printed}, and not all of ${known}`;
    }
  }
}
