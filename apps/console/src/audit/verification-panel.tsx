import type { Verification } from '@execfleet/protocol';
import { useMutation } from '@tanstack/react-query';
import type { ReactNode } from 'react';
import { count, counted, sentence, time } from '../format.ts';
import { fetchJson, usePolled } from '../gateway/api.ts';
import { Bar, Panel } from '../parts/basics.tsx';
import { Button } from '../parts/buttons.tsx';
import { Loading } from '../parts/states.tsx';

const HEADLINES = {
  verified: ['good', 'The log verifies'],
  failed: ['bad', 'The log does not verify'],
  checking: ['accent', 'Verifying…'],
  unknown: ['warn', 'The log could not be checked'],
};

export function VerificationPanel(): ReactNode {
  const query = usePolled<Verification>('verification');
  const again = useMutation({
    mutationFn: () => fetchJson('verification', { method: 'POST' }),
    onSettled: () => query.refetch(),
  });
  // If the request fails, show "unknown" instead of a stale result.
  const found = query.error ? { state: 'unknown' as const, problems: [query.error.message] } : query.data;
  const [tone, headline] = found ? HEADLINES[found.state] : [];
  const button = (
    <Button isBusy={again.isPending || !found || found.state === 'checking'} onClick={() => again.mutate()}>
      Verify again
    </Button>
  );
  return (
    <Panel title="Verification" aside={button}>
      {found ? (
        <div className="body stack">
          <p className={`verdict dot ${tone}`} role="status">
            {headline}
          </p>
          {found.problems.map((problem) => (
            <p key={problem}>{sentence(problem)}</p>
          ))}
          {'read' in found && <Details {...found} />}
        </div>
      ) : (
        <Loading />
      )}
    </Panel>
  );
}

function Details(verification: Verification): ReactNode {
  const { state, read, sealed, verified, removed, startedAt, breaks, archiveNotChecked } = verification;
  return (
    <>
      {state === 'checking' && (
        <>
          <Bar share={read / sealed} tone="accent" />
          <p className="quiet">
            {count(read)} of {counted(sealed, 'event')} have been read.
          </p>
        </>
      )}
      {state === 'verified' && (
        <p>
          {removed ? `Events ${count(removed + 1)} to ${count(verified)}` : `The first ${count(verified)} events`} add
          up to the root that the notary signed. {removed ? 'The earlier ones are gone, and the log records why. ' : ''}
          <span className="quiet">
            The gateway reads each event once, and began on {time(startedAt)}. For a check that does not rest on the
            gateway, run <code>execfleet audit verify</code>.
          </span>
        </p>
      )}
      {state === 'verified' && archiveNotChecked && (
        <p className="warn">The archive’s copy was not checked. {sentence(archiveNotChecked)}</p>
      )}
      {breaks.length > 0 && (
        <p className="warn">
          Events had been lost or changed, and an operator let the notary go on: see event {breaks.join(', ')}.
        </p>
      )}
    </>
  );
}
