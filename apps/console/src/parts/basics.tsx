import type { Isolation, JobSummary } from '@execfleet/protocol';
import { Fragment, type ReactNode, useId } from 'react';
import { visible } from '../format.ts';
import { badgeKindOf, badgeStyleOf, type Tone } from '../job-badge.ts';

export function Panel({
  title,
  aside,
  children,
}: {
  title: string;
  aside?: ReactNode;
  children: ReactNode;
}): ReactNode {
  const id = useId();
  return (
    <section className="panel" aria-labelledby={id}>
      <header className="row">
        <h2 id={id}>{title}</h2>
        {aside && <div className="row end">{aside}</div>}
      </header>
      {children}
    </section>
  );
}

/** A list of named values. Empty ones are left out. */
export function Facts({ of }: { of: Record<string, ReactNode> }): ReactNode {
  const facts = Object.entries(of).filter(([, value]) => value || value === 0);
  return (
    <dl className="facts">
      {facts.map(([name, value]) => (
        <Fragment key={name}>
          <dt>{name}</dt>
          <dd>{typeof value === 'string' ? visible(value) : value}</dd>
        </Fragment>
      ))}
    </dl>
  );
}

/** Text that may be long, in a box that the keyboard can scroll. */
export function TextBox({
  label,
  text = '',
  children,
}: {
  label: string;
  text?: string;
  children?: ReactNode;
}): ReactNode {
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: what scrolls must take the focus
    <pre className="sunken" role="document" aria-label={label} tabIndex={0}>
      {children ?? visible(text)}
    </pre>
  );
}

export function JobBadge({ job }: { job: Partial<JobSummary> }): ReactNode {
  const badgeKind = badgeKindOf(job);
  const { label, tone } = badgeStyleOf(badgeKind);
  // A step can exit with 0 and still fail, by a wrong answer.
  const exit = job.exitCode === 0 ? 'not ok' : job.exitCode && `exit ${job.exitCode}`;
  return <span className={`badge ${tone}`}>{(badgeKind === 'exited' && exit) || label}</span>;
}

/** A figure beside its limit, if it has one. */
export function OfLimit({
  value,
  limit,
  format,
}: {
  value: number;
  limit: number | null;
  format(value: number): string;
}): ReactNode {
  return (
    <>
      <span className={limit && value >= limit ? 'warn' : undefined}>{format(value)}</span>
      {limit !== null && <span className="quiet"> of {format(limit)}</span>}
    </>
  );
}

/** Hidden from screen readers, because the number is always shown beside it. */
export function Bar({ share, tone }: { share: number; tone: Tone }): ReactNode {
  return (
    <span className={`bar ${tone}`} aria-hidden>
      <span style={{ width: share > 0 ? `max(3px, ${Math.min(share, 1) * 100}%)` : 0 }} />
    </span>
  );
}

export function IsolationTags({ isolation }: { isolation: Isolation }): ReactNode {
  const { backend, runtime, image, namespaces, cgroup, controllers, seccomp, landlock, uid } = isolation;
  const unlimited = ['memory', 'cpu', 'pids'].filter((name) => !controllers.includes(name));
  const layers: [isThere: boolean, text: string][] = [
    [true, [backend, runtime, image?.slice(0, 19)].filter(Boolean).join(' ')],
    [namespaces.length > 0, namespaces.length > 0 ? `namespaces: ${namespaces.join(' ')}` : 'no namespaces'],
    [cgroup !== null, cgroup ? `cgroup ${cgroup}: ${controllers.join(' ')}` : 'no cgroup'],
    ...(cgroup && unlimited.length > 0 ? [[false, `no limit on ${unlimited.join(' or ')}`] as [boolean, string]] : []),
    [seccomp, seccomp ? 'seccomp' : 'no seccomp'],
    // Not a warning: a worker refuses the few jobs that would need it.
    [true, landlock ? 'Landlock' : 'no Landlock'],
    [true, isolation.user ? `uid ${uid}, ${isolation.user} inside` : `uid ${uid}`],
  ];
  return (
    <span className="tags">
      {layers.map(([isThere, text]) => (
        <span key={text} className={isThere ? 'tag' : 'badge warn'}>
          {text}
        </span>
      ))}
    </span>
  );
}
