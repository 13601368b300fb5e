import type { JobHistory } from '@execfleet/protocol';
import type { ReactNode } from 'react';
import { visible } from '../format.ts';
import { Facts, IsolationTags, Panel } from '../parts/basics.tsx';

export function Provenance({ history: { job, result, events } }: { history: JobHistory }): ReactNode {
  // The audit events supply these fields before there is a result, and after the result has expired.
  const recorded = (field: string): unknown => events.findLast(({ payload }) => payload[field])?.payload[field];
  const { provenance } = result ?? {};
  const { isolation, sha256, signature, secrets, methodsEnforced } = provenance ?? {};
  const capabilities = [recorded('capabilities') ?? provenance?.capabilities]
    .flat()
    .filter((name) => typeof name === 'string');
  return (
    <Panel title="Provenance">
      <div className="body">
        <Facts
          of={{
            Subject: job.subject,
            Token: code(provenance?.tokenId ?? recorded('tokenId')),
            Worker: code(provenance?.worker ?? recorded('worker')),
            Attempts: result && result.attempt > 1 && result.attempt,
            Program: code(provenance?.program ?? recorded('program')),
            Capabilities: capabilities.join(', '),
            Secrets: secrets?.join(', '),
            'HTTP methods':
              methodsEnforced !== undefined && (methodsEnforced ? 'All checked' : 'Not checked inside some TLS'),
            Isolation: isolation && <IsolationTags isolation={isolation} />,
            'Job hash': digest(sha256?.job ?? recorded('jobSha256')),
            'Policy hash': digest(sha256?.policy ?? recorded('policySha256')),
            'Image digest': digest(sha256?.image ?? recorded('imageSha256')),
            'Program hash': digest(sha256?.program ?? recorded('programSha256')),
            'Stdout hash': digest(sha256?.stdout),
            'Stderr hash': digest(sha256?.stderr),
            'Signing key': code(signature?.key),
            Trace: code(recorded('traceId')),
          }}
        />
      </div>
    </Panel>
  );
}

function code(value: unknown): ReactNode {
  return typeof value === 'string' && <code>{visible(value)}</code>;
}

/** Clipped to a line, though a click selects all of it. */
function digest(value: unknown): ReactNode {
  return (
    typeof value === 'string' && (
      <code className="digest clipped" title={value}>
        {visible(value)}
      </code>
    )
  );
}
