import type { JobHistory, JobStatus, Receipt as SealedReceipt } from '@execfleet/protocol';
import { useMutation } from '@tanstack/react-query';
import type { ReactNode } from 'react';
import { readCheckpoint } from '../audit/checkpoint.tsx';
import { save } from '../files/save.ts';
import { count, counted, sentence } from '../format.ts';
import { request, usePolled, useStatus } from '../gateway/api.ts';
import { Panel } from '../parts/basics.tsx';
import { ActionError, Button } from '../parts/buttons.tsx';
import { Empty, Loading } from '../parts/states.tsx';

interface ReceiptProps {
  path: string;
  history: JobHistory;
}

export function Receipt({ path, history }: ReceiptProps): ReactNode {
  const status = useStatus().data;
  const last = history.events.at(-1)?.seq ?? 0;
  function content(): ReactNode {
    if (history.job.state !== 'finished') return <Empty title="It comes when the job ends" />;
    if (!status) return <Loading />;
    if ((status.notary?.sealed ?? -1) >= last) return <Sealed path={path} history={history} />;
    return (
      <Empty title="Not sealed yet">
        {(!status.notary?.running || status.notary.problem) && 'No notary is signing.'}
      </Empty>
    );
  }
  return <Panel title="Receipt">{content()}</Panel>;
}

function Sealed({ path, history: { job, result } }: ReceiptProps): ReactNode {
  const { data, error } = usePolled<SealedReceipt>(path.replace('jobs/', 'archive/receipts/'), () => false);
  const saveResult = useMutation({
    async mutationFn() {
      // With its files it can be large, so it has no deadline.
      const status: JobStatus = await (await request(path, {})).json();
      if (status.state === 'finished') saveJson(`result-${job.id}.json`, status.result);
    },
  });
  if (!data) return error ? <Empty title="It cannot be read">{sentence(error.message)}</Empty> : <Loading />;
  return (
    <div className="body stack">
      <p>
        It has {counted(data.events.length, 'event')}, each with its proof in the log of{' '}
        {count(readCheckpoint(data.checkpoint).size)}. Anyone with the notary’s key can check it:{' '}
        <code>execfleet audit verify --receipt FILE</code>
      </p>
      <div className="row">
        <button type="button" onClick={() => saveJson(`receipt-${job.id}.json`, data)}>
          Download receipt
        </button>
        {result && !result.evicted && (
          <Button isBusy={saveResult.isPending} onClick={() => saveResult.mutate()}>
            Download result
          </Button>
        )}
      </div>
      <ActionError action={saveResult} />
    </div>
  );
}

function saveJson(name: string, content: object): void {
  save(name, `${JSON.stringify(content)}\n`);
}
