import type { Identity } from '@execfleet/protocol';
import { QueryClient, QueryClientProvider } from '@tanstack/react-query';
import { type ReactNode, useEffect, useRef, useState } from 'react';
import { time, visible } from '../format.ts';
import { usePolled } from '../gateway/api.ts';
import { ErrorBoundary, Pending, QueryError } from '../parts/states.tsx';
import { PAGES, Page, titleOf } from './pages.tsx';
import { replaceRoute, route } from './route.ts';
import { Brand, SignIn } from './sign-in.tsx';
import { theme, toggleTheme } from './theme.ts';
import { signedIn, signOut } from './token.ts';
import { usePageFocus } from './use-page-focus.ts';

export function App(): ReactNode {
  const { token, whyEnded } = signedIn.use();
  // The key remounts the app for each token, so that no data is kept from the previous one.
  return token ? <SignedIn key={token} /> : <SignIn whyEnded={whyEnded} />;
}

function SignedIn(): ReactNode {
  // The gateway may well be on this machine, and so reachable when the browser thinks that it is offline.
  const always = { networkMode: 'always', retry: false } as const;
  const [client] = useState(
    () =>
      new QueryClient({
        defaultOptions: { queries: { ...always, gcTime: 60_000, refetchOnWindowFocus: false }, mutations: always },
      }),
  );
  return (
    <QueryClientProvider client={client}>
      <Frame />
    </QueryClientProvider>
  );
}

function Frame(): ReactNode {
  const identity = usePolled<Identity>('token', () => false);
  const [me, current] = [identity.data, route.use()];
  const main = useRef<HTMLElement>(null);
  const seesAll = me !== undefined && me.roles.length > 0;
  const page = current.page || (seesAll ? 'fleet' : 'jobs');
  const place = `${page}/${current.id}`;
  const themeName = theme.use();

  const title = titleOf(page, current.id);
  usePageFocus(main, place);
  useEffect(() => {
    document.title = title ? `${title} · execfleet` : 'execfleet';
  }, [title]);

  return (
    <>
      <header className="top">
        <button type="button" className="skip" onClick={() => main.current?.focus()}>
          Skip to the page
        </button>
        <Brand />
        <nav aria-label="Pages">
          {Object.entries(PAGES)
            .filter(([key]) => seesAll || key !== 'fleet')
            .map(([key, name]) => (
              <a
                key={key}
                href={`#/${key}`}
                aria-current={key === (page === 'tags' ? 'jobs' : page) ? 'page' : undefined}
              >
                {name}
              </a>
            ))}
        </nav>
        <div className="row">
          {me && (
            <span className="who quiet" title={`The token expires on ${time(me.expiresAt)}`}>
              {visible([me.namespace, me.subject, ...me.roles].join(' · '))}
            </span>
          )}
          <button type="button" className="plain" onClick={toggleTheme}>
            {themeName === 'dark' ? 'Light' : 'Dark'} theme
          </button>
          <button type="button" className="plain" onClick={leave}>
            Sign out
          </button>
        </div>
      </header>
      <main ref={main} tabIndex={-1}>
        <QueryError queries={[identity]} />
        <ErrorBoundary key={place}>
          {me ? <Page {...current} page={page} me={me} /> : <Pending query={identity} />}
        </ErrorBoundary>
      </main>
    </>
  );
}

/** The next token may be someone else's, for whom this page and its filters would show nothing. */
function leave(): void {
  signOut();
  replaceRoute('#/');
}
