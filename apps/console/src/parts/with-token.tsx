// A role sees every subject's things, but a job can run only as its token's own subject.
import type { Capability, Identity } from '@execfleet/protocol';
import type { ReactNode } from 'react';
import { visible } from '../format.ts';
import { setSubjectToken, signedIn, subjectTokens } from '../frame/token.ts';
import { TokenForm } from './token-form.tsx';

interface WithTokenProps {
  me: Identity;
  subject: string;
  capability: Capability;
  /** Ends the sentence "It takes a token of this subject to…". */
  purpose: string;
  children(token: string): ReactNode;
}

/** Asks for a token of the subject, unless the one that is signed in will do. */
export function WithToken({ me, subject, capability, purpose, children }: WithTokenProps): ReactNode {
  const pasted = subjectTokens.use().get(subject);
  const token = pasted ?? (problemWith(me) ? null : signedIn.get().token);

  function problemWith({ subject: own, capabilities }: Identity): string | undefined {
    if (own !== subject) return `that token’s subject is “${own}”, not “${subject}”`;
    return capabilities.includes(capability) ? undefined : `that token does not have ${capability}`;
  }
  function accept(given: string, identity: Identity): string | undefined {
    const problem = problemWith(identity);
    if (!problem) setSubjectToken(subject, given);
    return problem;
  }

  if (!token) {
    return (
      <div className="body stack">
        <p>
          To {purpose}, it takes a token of the subject <b>{visible(subject)}</b> that has {capability}. You stay signed
          in as you are, and the token is forgotten when you reload the page.
        </p>
        <TokenForm label="The subject’s token" action="Use this token" onToken={accept} />
      </div>
    );
  }
  return (
    <>
      {children(token)}
      {pasted && (
        <footer className="row">
          <span className="quiet">With a token of {visible(subject)}.</span>
          <button type="button" className="end" onClick={() => setSubjectToken(subject)}>
            Forget the token
          </button>
        </footer>
      )}
    </>
  );
}
