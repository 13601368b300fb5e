import { isExecfleetError, messageOf } from '@execfleet/protocol';
import { IsolationError } from '@execfleet/sandbox';

export interface Finding {
  check: string;
  /** With `warning`, a fleet can run, but it has weaker guarantees or is not fully set up. */
  status: 'ok' | 'warning' | 'failed';
  detail: string;
  remedies: string[];
}

export const ok = (check: string, detail: string): Finding => ({ check, status: 'ok', detail, remedies: [] });
export const warning = (check: string, detail: string, ...remedies: string[]): Finding => ({
  check,
  status: 'warning',
  detail,
  remedies,
});
export const failed = (check: string, detail: string, ...remedies: string[]): Finding => ({
  check,
  status: 'failed',
  detail,
  remedies,
});

/** Turns an error from `perform` into a failed finding, so that the remaining checks still run. */
export async function runCheck(check: string, perform: () => Finding[] | Promise<Finding[]>): Promise<Finding[]> {
  try {
    return await perform();
  } catch (error) {
    if (error instanceof IsolationError) return [failed(check, error.fault, ...error.remedies)];
    return [isExecfleetError(error) ? failed(check, ...splitRemedy(error.message)) : failed(check, messageOf(error))];
  }
}

/** By convention, our messages end with "; " and the remedy. */
export function splitRemedy(message: string): [fault: string, ...remedies: string[]] {
  const [, fault, remedy] = /^(.*); ([^;]*)$/s.exec(message) ?? [];
  return fault && remedy ? [fault, remedy] : [message];
}
