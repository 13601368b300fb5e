import type { Identity } from '@execfleet/protocol';
import type { ReactNode } from 'react';
import { TokenForm } from '../parts/token-form.tsx';
import { replaceRoute, route } from './route.ts';
import { signIn } from './token.ts';

export function Brand(): ReactNode {
  return (
    <span className="brand">
      <img src="console/icon.svg" alt="" width={20} height={20} />
      execfleet
    </span>
  );
}

export function SignIn({ whyEnded }: { whyEnded: string | undefined }): ReactNode {
  return (
    <main className="sign-in">
      <Brand />
      <div className="panel stack">
        <h1>Sign in</h1>
        <TokenForm label="Token" action="Sign in" problem={whyEnded} onToken={enter} isFocused />
        <p className="quiet">
          A token shows its own jobs. To see the whole fleet, open the link that <code>execfleet dev</code> printed, or
          get a token with <code>execfleet token issue --role operator</code>.
        </p>
      </div>
    </main>
  );
}

function enter(token: string, { roles }: Identity): undefined {
  if (roles.length === 0 && route.get().page === 'fleet') replaceRoute('#/jobs');
  signIn(token);
}
