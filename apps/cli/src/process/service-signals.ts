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
  let reloadRunning: (() => void) | undefined;
  let isReloadPending = false;
  // Node ignores this signal, but execa undoes that, and a write past the limit on file size would end the process.
  process.on('SIGXFSZ', () => {});
  process.on('SIGHUP', () => {
    // The signal also means that the terminal has been closed.
    const closed = terminals.filter((fd) => !isatty(fd));
    if (closed.length > 0) {
      leaveTerminal(closed);
      if (!stopping.aborted) process.kill(process.pid, 'SIGTERM');
    } else if (reloadRunning) reloadRunning();
    else isReloadPending = true;
  });
  return {
    stopping,
    /** Resolves when the service is to stop. A service that has no keys or policy passes its own way to reload. */
    serve(started: RunningService | (() => void)): Promise<void> {
      reloadRunning = typeof started === 'function' ? started : () => reload(started);
      if (isReloadPending) reloadRunning();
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
  renew('keys', log, () => {
    const trust = configuredTrust(settings);
    for (const member of members) member.useTrust(trust);
  });
  if (settings.policy === undefined) return;
  renew('policy', log, () => {
    const policy = configuredPolicy(settings);
    for (const member of members) member.usePolicy(policy);
  });
}

export function renew(what: string, log: Logger, load: () => void): void {
  try {
    load();
    log.info(`reloaded the ${what}`);
  } catch (error) {
    log.error({ reason: messageOf(error) }, `could not reload the ${what}; nothing has changed`);
  }
}
