import type { Identity, SessionStatus } from '@execfleet/protocol';
import type { ReactNode } from 'react';
import { bytes, counted, duration, time, visible } from '../format.ts';
import { jobLink, linkTo, pathSegment } from '../frame/route.ts';
import { fetchJson, hasCode, POLL_MS, usePolled } from '../gateway/api.ts';
import { LatestJobs } from '../jobs/job-finder.tsx';
import { Facts, Panel, TextBox } from '../parts/basics.tsx';
import { ConfirmButton } from '../parts/buttons.tsx';
import { Empty, Notice, PendingPage, QueryError } from '../parts/states.tsx';
import { WithToken } from '../parts/with-token.tsx';
import { SessionBadge } from './sessions-page.tsx';
import { Terminals } from './terminals.tsx';

export function SessionPage({ id, me }: { id: string; me: Identity }): ReactNode {
  const path = `sessions/${pathSegment(id)}`;
  const query = usePolled<SessionStatus>(path, (session) => session?.state !== 'ended' && POLL_MS);
  const session = query.data;
  if (!session && hasCode(query.error, 'not_found')) {
    return (
      <Empty title="There is no such session">
        It may be another subject’s, or have ended long ago. Look for <a href={jobLink(id)}>its job</a>.
      </Empty>
    );
  }
  if (!session) return <PendingPage query={query} />;

  const { subject, state, capabilities = [] } = session;
  const close = (): Promise<unknown> => fetchJson(`${path}/close`, { method: 'POST' }).then(() => query.refetch());
  return (
    <>
      <div className="row">
        <h1>
          Session <code className="job-id">{session.id}</code>
        </h1>
        <span role="status">
          <SessionBadge state={state} />
        </span>
        <span className="quiet clipped">{visible(subject)}</span>
        {state !== 'ended' && (subject === me.subject || me.roles.includes('operator')) && (
          <ConfirmButton
            label="Close session"
            doing="Closing…"
            question="Close this session?"
            yes="Yes, close it"
            no="Keep it"
            act={close}
          >
            Its processes will be killed, and its files lost unless they are in a workspace.
          </ConfirmButton>
        )}
      </div>
      <QueryError queries={[query]} />
      {state === 'open' ? (
        <div className="split">
          <Panel title="Terminal">
            <WithToken
              me={me}
              subject={subject}
              needs={['ShellExecute', ...capabilities]}
              purpose="open a terminal here"
            >
              {(token) => <Terminals session={session} token={token} onChange={query.refetch} />}
            </WithToken>
          </Panel>
          <About session={session} />
        </div>
      ) : (
        <Notice
          tone="quiet"
          title={state === 'ended' ? 'This session has ended.' : 'This session is waiting for a worker.'}
        >
          <a href={jobLink(session.id)}>Its job’s page</a> says more.
        </Notice>
      )}
      <LatestJobs scope={{ subject, session: session.id }} />
    </>
  );
}

function About({ session }: { session: SessionStatus }): ReactNode {
  const {
    subject,
    worker,
    image,
    workspace,
    openedAt = null,
    expiresAt = null,
    idleMs,
    limits = {},
    metadata = {},
  } = session;
  const { cpus = 0, memoryBytes = 0, processes } = limits;
  return (
    <Panel title="About">
      <div className="body stack">
        <Facts
          of={{
            Worker: worker,
            Image: image,
            Workspace: workspace && (
              <a className="touch" href={linkTo('workspaces', workspace, subject)}>
                {visible(workspace)}
              </a>
            ),
            Opened: time(openedAt),
            'Ends by': time(expiresAt),
            'Ends if idle for': idleMs && duration(idleMs),
            Limits: `${counted(cpus, 'core')}, ${bytes(memoryBytes)}, ${processes} processes`,
          }}
        />
        {Object.keys(metadata).length > 0 && (
          <TextBox label="Metadata as JSON" text={JSON.stringify(metadata, null, 2)} />
        )}
      </div>
    </Panel>
  );
}
