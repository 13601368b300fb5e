import { parseOrThrow } from '@execfleet/protocol';
import type { WitnessOptions } from '@execfleet/sdk';
import { type CosignedWait, quorumFrom, witnessWaitSchema } from '@execfleet/sdk/internal';
import type { Settings } from '@execfleet/sdk/settings';

export interface WaitFlags {
  wait?: string;
}

export function witnessOptionsOf({ witnesses, witnessQuorum }: Settings): WitnessOptions {
  return { witnesses, quorum: witnessQuorum };
}

/** Undefined if the settings name no witness. */
export function cosignedWaitOf(settings: Settings, { wait }: WaitFlags): CosignedWait | undefined {
  const waitMs = parseOrThrow(witnessWaitSchema('s'), wait, '--wait');
  const quorum = quorumFrom(witnessOptionsOf(settings));
  return quorum && { quorum, waitMs };
}
