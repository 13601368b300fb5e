import { closeSync, openSync } from 'node:fs';
import { isatty } from 'node:tty';
import type { Reloadable } from '@execfleet/policy';
import { messageOf } from '@execfleet/protocol';
import type { Settings } from '@execfleet/sdk/settings';
import type { Logger } from '@execfleet/telemetry/log';
import { configuredPolicy, configuredTrust } from '../flags/fleet-config.ts';
import { interruptSignal, whenAborted } from './interruption.ts';

export interface RunningService {
  settings: Settings;
  members: Reloadable[];
  log: Logger;
}

/** Handles a service's signals: SIGHUP reloads it, and SIGINT or SIGTERM stops it. Call this before it starts. */
export function serviceSignals(onRepeat?: () => void) {
  const stopping = interruptSignal(onRepeat, ['SIGINT', 'SIGTERM']);
  const terminals = [0, 1, 2].filter(isatty);
  let running: RunningService | undefined;
  let isReloadPending = false;
  // Node ignores this signal, but execa undoes that, and a write past the limit on file size would end the process.
  process.on('SIGXFSZ', () => {});
  process.on('SIGHUP', () => {
    // The signal also means that the terminal has been closed.
    const closed = terminals.filter((fd) => !isatty(fd));
    if (closed.length > 0) {
      leaveTerminal(closed);
      if (!stopping.aborted) process.kill(process.pid, 'SIGTERM');
    } else if (running) reload(running);
    else isReloadPending = true;
  });
  return {
    stopping,
    /** Resolves when the service is to stop. */
    serve(started: RunningService): Promise<void> {
      running = started;
      if (isReloadPending) reload(started);
      return whenAborted(stopping);
    },
  };
}

/** Replaces a closed terminal with /dev/null. Otherwise Node aborts on exit, when it fails to restore the terminal. */
function leaveTerminal(descriptors: number[]): void {
  for (const fd of descriptors) {
    closeSync(fd);
    openSync('/dev/null', 'r+');
  }
}

/** Reloads the keys and the policy separately, so that an invalid policy does not keep a leaked key in force. */
function reload({ settings, members, log }: RunningService): void {
  function renew<Value>(what: string, load: () => Value, use: (member: Reloadable, value: Value) => void): void {
    try {
      const value = load();
      for (const member of members) use(member, value);
      log.info(`reloaded the ${what}`);
    } catch (error) {
      log.error({ reason: messageOf(error) }, `could not reload the ${what}; nothing has changed`);
    }
  }
  renew(
    'keys',
    () => configuredTrust(settings),
    (member, trust) => member.useTrust(trust),
  );
  if (settings.policy === undefined) return;
  renew(
    'policy',
    () => configuredPolicy(settings),
    (member, policy) => member.usePolicy(policy),
  );
}
