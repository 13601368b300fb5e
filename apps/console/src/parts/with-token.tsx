// A role sees every subject's things, but a job can run only as its token's own subject.
import type { Identity } from '@execfleet/protocol';
import { commandLineOf } from '@execfleet/protocol/command-line';
import type { ReactNode } from 'react';
import { visible } from '../format.ts';
import { setSubjectToken, signedIn, subjectTokens } from '../frame/token.ts';
import { TextBox } from './basics.tsx';
import { TokenForm } from './token-form.tsx';

interface WithTokenProps {
  me: Identity;
  subject: string;
  needs: string[];
  /** Ends the sentence "It takes a token of this subject to…". */
  purpose: string;
  children(token: string): ReactNode;
}

/** Asks for a token of the subject, unless the one that is signed in will do. */
export function WithToken({ me, subject, needs, purpose, children }: WithTokenProps): ReactNode {
  const given = subjectTokens.use().get(subject) ?? {};
  const missingFrom = (capabilities: string[] = []): string[] => needs.filter((each) => !capabilities.includes(each));
  const pasted = missingFrom(given.capabilities).length === 0 && given.token;
  const token = pasted || (problemWith(me) ? null : signedIn.get().token);

  function problemWith({ subject: own, capabilities }: Identity): string | undefined {
    if (own !== subject) return `that token’s subject is “${own}”, not “${subject}”`;
    const missing = missingFrom(capabilities);
    return missing.length > 0 ? `that token does not have ${missing.join(', ')}` : undefined;
  }
  function accept(token: string, identity: Identity): string | undefined {
    const problem = problemWith(identity);
    if (!problem) setSubjectToken(subject, { token, capabilities: identity.capabilities });
    return problem;
  }

  if (!token) {
    const flags = [`--sub=${subject}`, ...needs.map((each) => `--cap=${each}`)];
    return (
      <div className="body stack">
        <p>
          It takes a token of the subject <b>{visible(subject)}</b> to {purpose}. You stay signed in as you are, and the
          token is forgotten when you reload the page. To make one:
        </p>
        <TextBox
          label="The command that makes the token"
          text={commandLineOf('argv', ['execfleet', 'token', 'issue', ...flags])}
        />
        <TokenForm label="The subject’s token" action="Use this token" problem={given.whyEnded} onToken={accept} />
      </div>
    );
  }
  return (
    <>
      {children(token)}
      {pasted && (
        <footer className="row">
          <span className="quiet">With a token of {visible(subject)}.</span>
          <button type="button" className="end" onClick={() => setSubjectToken(subject, {})}>
            Forget the token
          </button>
        </footer>
      )}
    </>
  );
}
