import type { JobHistory } from '@execfleet/protocol';
import { commandLineOf } from '@execfleet/protocol/command-line';
import type { ReactNode } from 'react';
import { visible } from '../format.ts';
import { linkTo, sessionLink, withQuery } from '../frame/route.ts';
import { Facts, Panel, TextBox } from '../parts/basics.tsx';
import { Empty } from '../parts/states.tsx';

export function Command({ history: { request, job, result } }: { history: JobHistory }): ReactNode {
  const { subject, workspace, image, tags } = job;
  const { kind = job.kind, truncated, cwd, env } = request ?? {};
  const text = request ? commandLineOf(request.kind, request.argv) : job.command;
  const session = kind === 'openSession' ? job.id : job.session;
  const link = (href: string, name: string): ReactNode => (
    <a key={href} className="touch" href={href}>
      {visible(name)}
    </a>
  );
  const facts = {
    Tags: tags && (
      <span className="row">
        {Object.entries(tags).map((pair) => link(linkTo('tags', pair.join(':'), subject), pair.join(':')))}
      </span>
    ),
    Workspace: workspace && link(linkTo('workspaces', workspace, subject), workspace),
    Session: session && link(sessionLink(session), session),
    Image: image && link(withQuery('#/jobs', { image }), image),
    Directory: cwd,
    Variables: env?.join(', '),
    'HTTP status': result?.http?.status,
  };
  // The line count is shown, because text below many blank lines could otherwise be overlooked.
  const lines = text?.trimEnd().split('\n').length ?? 0;
  return (
    <Panel
      title="Command"
      aside={kind && <span className="tag">{visible(lines > 1 ? `${kind}, ${lines} lines` : kind)}</span>}
    >
      <div className="body stack">
        {text === null ? (
          <Empty title="Not recorded">The audit trail does not have it.</Empty>
        ) : (
          <TextBox label="Command line" text={text} />
        )}
        {truncated && <p className="warn">This is only its first 4 KiB, which is what the audit trail keeps.</p>}
        {Object.values(facts).some(Boolean) && <Facts of={facts} />}
      </div>
    </Panel>
  );
}

/** Each step's command line. Anyone who can write to Redis can add an event, so its shape is not taken for granted. */
export function stepCommandsOf({ events }: JobHistory): (string | undefined)[] {
  const { steps, commands } = Object(events.findLast(({ kind }) => kind === 'tool.call.dispatched')?.payload.args);
  if (!Array.isArray(steps) || !Array.isArray(commands)) return [];
  return steps.map((step) => {
    const { kind, argv }: Record<string, unknown> = Object(commands[step?.command]);
    return Array.isArray(argv) ? commandLineOf(String(kind), argv.map(String)) : undefined;
  });
}
