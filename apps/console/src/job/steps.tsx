import type { CommandResult, StepResult } from '@execfleet/protocol';
import { verdictOf } from '@execfleet/protocol/verdict';
import { fromBase64 } from '@exodus/bytes/base64.js';
import { type ReactNode, useState } from 'react';
import { bytes, count, duration, NOTHING, sentence, visible } from '../format.ts';
import { Facts, JobBadge, Panel } from '../parts/basics.tsx';
import { Expander } from '../parts/buttons.tsx';
import { type Column, Table } from '../parts/table.tsx';
import { OutputText } from './output-text.tsx';

type Step = StepResult & { at: number; command: string | undefined };

/** `commands` has each step's command line, where the audit trail has that. */
export function Steps({ steps, commands }: { steps: StepResult[]; commands: (string | undefined)[] }): ReactNode {
  const [opened, setOpened] = useState<number>();
  const ifRun = (step: Step, text: string): string => (step.outcome === 'skipped' ? NOTHING : text);
  const columns: Column<Step>[] = [
    {
      name: 'Step',
      className: 'wrapped',
      narrow: 'bare',
      cell: ({ at, name }) => (
        <Expander isOpen={opened === at} onToggle={() => setOpened(opened === at ? undefined : at)}>
          {visible(name)}
        </Expander>
      ),
    },
    { name: 'Verdict', width: '10rem', narrow: 'bare', cell: (step) => <Verdict step={step} /> },
    { name: 'Time', width: '6.5rem', className: 'number', cell: (step) => ifRun(step, duration(step.usage.wallMs)) },
    { name: 'CPU', width: '6.5rem', className: 'number', cell: (step) => ifRun(step, duration(step.usage.cpuMs)) },
    {
      name: 'Memory',
      width: '8rem',
      className: 'number',
      cell: (step) => ifRun(step, bytes(step.usage.peakMemoryBytes)),
    },
  ];
  const passed = `${count(steps.filter(({ ok }) => ok).length)} of ${count(steps.length)} ok`;
  return (
    <Panel title="Steps" aside={<span className="quiet">{passed}</span>}>
      <Table
        className="steps"
        columns={columns}
        rows={steps.map((step, at) => ({ ...step, at, command: commands[at] }))}
        keyOf={({ at }) => at}
        below={(step) => step.at === opened && <StepDetails step={step} />}
      />
    </Panel>
  );
}

function Verdict({ step }: { step: StepResult }): ReactNode {
  const verdict = verdictOf(step);
  if (verdict === 'wrong_answer') return <span className="badge warn">wrong answer</span>;
  if (verdict === 'judge_error') return <span className="badge bad">judge failed</span>;
  if (step.ok && step.matched) return <span className="badge good">accepted</span>;
  return <JobBadge job={step} />;
}

function StepDetails({ step }: { step: Step }): ReactNode {
  const { command, difference, signal, limitsHit, checker, interactor } = step;
  const side = (text: string | null): ReactNode =>
    text === null ? 'nothing more' : <code>{visible(JSON.stringify(text))}</code>;
  const facts = {
    Command: command && <code className="command">{visible(command)}</code>,
    Signal: signal,
    'Limits reached': limitsHit?.join(', '),
    ...(difference && {
      'First difference': `line ${count(difference.line)}, column ${count(difference.column)}`,
      Expected: side(difference.expected),
      Got: side(difference.actual),
    }),
    Checker: checker && <JobBadge job={checker} />,
    Interactor: interactor && <JobBadge job={interactor} />,
  };
  return (
    <div className="stack">
      <Facts of={facts} />
      {step.outcome === 'skipped' ? <p className="quiet">It never ran.</p> : <Streams whose="" of={step} />}
      {checker && <Streams whose="The checker’s " of={checker} />}
      {interactor && <Streams whose="The interactor’s " of={interactor} />}
    </div>
  );
}

function Streams({ whose, of: ending }: { whose: string; of: CommandResult }): ReactNode {
  const written = (['stdout', 'stderr'] as const).filter((stream) => ending[`${stream}Bytes`] > 0);
  const textOf = (kept: string): string => (ending.encoding ? new TextDecoder().decode(fromBase64(kept)) : kept);
  return (
    <>
      {ending.error && <p className="bad">{sentence(ending.error.message)}</p>}
      {written.length === 0 && !whose && <p className="quiet">It wrote nothing.</p>}
      {written.map((stream) => (
        <div key={stream}>
          <p className="quiet">
            {whose + stream}, {bytes(ending[`${stream}Bytes`])}
            {ending[`${stream}Truncated`] &&
              (ending[stream] ? ', of which only part was kept' : ', none of which was kept')}
          </p>
          {ending[stream] && <OutputText label={whose + stream} text={textOf(ending[stream])} />}
        </div>
      ))}
    </>
  );
}
