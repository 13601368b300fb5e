import type { StoredResult } from '@execfleet/protocol';
import { outcomeOf } from './outcome.ts';

/** The body of Judge0's callback: the default fields, with every text in base64. */
export function judge0Callback(result: StoredResult): Record<string, unknown> {
  const { stdout, time = null, memory = null, stderr, compile_output, message, status } = outcomeOf(result);
  const encode = (text?: Buffer): string | null => (text?.length ? text.toString('base64') : null);
  return {
    ...{ stdout: encode(stdout), time, memory, stderr: encode(stderr), token: result.id },
    ...{ compile_output: encode(compile_output), message: encode(message), status },
  };
}
