import type { WorkerStatus } from '@execfleet/protocol';
import type { ReactNode } from 'react';
import { bytes, NOTHING, visible } from '../format.ts';
import { Bar, IsolationTags } from '../parts/basics.tsx';
import { Empty } from '../parts/states.tsx';

export function Workers({ workers }: { workers: WorkerStatus[] }): ReactNode {
  if (workers.length === 0) {
    return (
      <Empty title="There is no worker">
        Jobs wait until one joins. Start one with <code>execfleet worker</code>.
      </Empty>
    );
  }
  return (
    <div className="scroll">
      <table className="workers">
        <thead>
          <tr>
            <th>Worker</th>
            <th>Load</th>
            <th className="number">Memory budget</th>
            <th>Isolation</th>
          </tr>
        </thead>
        <tbody>
          {workers
            .toSorted((one, other) => one.id.localeCompare(other.id))
            .map(({ id, ready, running, slots, memoryBytes, isolation }) => (
              <tr key={id}>
                <td>
                  <code>{visible(id)}</code>
                  <div className={`dot ${ready === false ? 'warn' : 'good'}`}>
                    {ready === false ? 'not taking jobs' : 'ready'}
                  </div>
                </td>
                <td>
                  <span className="load">
                    <Bar share={running / slots} tone="accent" />
                    {running} of {slots}
                  </span>
                </td>
                <td className="number">{memoryBytes === undefined ? NOTHING : bytes(memoryBytes)}</td>
                <td>
                  <IsolationTags isolation={isolation} />
                </td>
              </tr>
            ))}
        </tbody>
      </table>
    </div>
  );
}
