import type { SessionStatus } from '@execfleet/protocol';
import { useMutation } from '@tanstack/react-query';
import { type ReactNode, useState } from 'react';
import { fetchJson, hasCode } from '../gateway/api.ts';
import { runJob } from '../gateway/run-job.ts';
import { ActionError, Button } from '../parts/buttons.tsx';
import { Terminal } from './terminal.tsx';

interface TerminalsProps {
  session: SessionStatus;
  token: string;
  onChange(): unknown;
}

/** Opens a terminal in the session, or returns to one that is running there. */
export function Terminals({
  session: { id, shell = '/bin/sh', terminals = [] },
  token,
  onChange,
}: TerminalsProps): ReactNode {
  const [shown, setShown] = useState<{ job: string; isNew: boolean }>();
  const opening = useMutation({
    async mutationFn() {
      const hasBash = await runJob({ session: id, argv: ['bash', '--version'] }, token).then(
        ({ ok }) => ok,
        (error: unknown) => (hasCode(error, 'unavailable', 'unauthenticated') ? Promise.reject(error) : false),
      );
      const body = JSON.stringify({ session: id, argv: [hasBash ? 'bash' : shell], pty: {} });
      const accepted = await fetchJson<{ id: string }>('jobs', { method: 'POST', body, token });
      setShown({ job: accepted.id, isNew: true });
      onChange();
    },
  });
  return (
    <div className="body stack">
      <div className="row">
        <Button className={shown ? undefined : 'primary'} isBusy={opening.isPending} onClick={() => opening.mutate()}>
          New terminal
        </Button>
        {terminals.map((job) => (
          <Button key={job} isBusy={job === shown?.job} onClick={() => setShown({ job, isNew: false })}>
            {job === shown?.job ? 'Attached to' : 'Attach to'} <code>{job.slice(0, 8)}</code>
          </Button>
        ))}
        <ActionError action={opening} />
      </div>
      {shown ? (
        <Terminal key={shown.job} {...shown} token={token} />
      ) : (
        <p className="quiet">A terminal is a job in the session, and goes on when you leave this page.</p>
      )}
    </div>
  );
}
