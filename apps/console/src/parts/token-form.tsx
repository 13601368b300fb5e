import type { Identity } from '@execfleet/protocol';
import { type ReactNode, useActionState } from 'react';
import { sentence } from '../format.ts';
import { fetchJson } from '../gateway/api.ts';
import { Button } from './buttons.tsx';
import { Notice } from './states.tsx';

interface TokenFormProps {
  label: string;
  action: string;
  /** Shown until a token is tried. */
  problem?: string | undefined;
  isFocused?: boolean;
  /** Gets a token that the gateway has accepted, and returns any reason to refuse it. */
  onToken(token: string, identity: Identity): string | undefined;
}

export function TokenForm({ label, action, problem: earlier, isFocused, onToken }: TokenFormProps): ReactNode {
  const [problem, submit, isChecking] = useActionState(tryToken, earlier);

  async function tryToken(_: string | undefined, form: FormData): Promise<string | undefined> {
    // As it may have been copied from a header, a link or a settings file, or across the lines of a terminal.
    const token = String(form.get('token'))
      .replace(/^\s*(Bearer |(export )?\S*token=)/i, '')
      .replace(/[\s"']/g, '');
    if (!/^[\x21-\x7e]+$/.test(token)) return 'that is not a token';
    try {
      return onToken(token, await fetchJson<Identity>('token', { token }));
    } catch (error) {
      return error instanceof Error ? error.message : String(error);
    }
  }

  return (
    <form className="token-form stack" action={submit}>
      {problem && <Notice tone="bad" title={sentence(problem)} />}
      <label>
        {label}
        {/* biome-ignore lint/a11y/noAutofocus: only where it is all that the page is for */}
        <input name="token" type="password" autoComplete="off" required autoFocus={isFocused} />
      </label>
      <Button type="submit" className="primary" isBusy={isChecking}>
        {isChecking ? 'Checking…' : action}
      </Button>
    </form>
  );
}
