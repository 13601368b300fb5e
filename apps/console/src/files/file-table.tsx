import { legacyHookDecode } from '@exodus/bytes/encoding-browser.js';
import { useMutation, useQuery } from '@tanstack/react-query';
import { type ReactNode, useId, useState } from 'react';
import { bytes, count, sentence, time, visible } from '../format.ts';
import { ApiError } from '../gateway/api.ts';
import { OutputText } from '../job/output-text.tsx';
import { ActionError, Button, Expander } from '../parts/buttons.tsx';
import { Loading } from '../parts/states.tsx';
import { type Column, Table } from '../parts/table.tsx';
import { save } from './save.ts';

const SHOWN_BYTES = 100 * 1024;
const FILES_AT_ONCE = 200;

export interface ListedFile {
  path: string;
  /** By default, its path. */
  name?: string;
  type: 'file' | 'directory' | 'link' | 'other';
  bytes: number;
  modifiedAt?: string | undefined;
  masked?: boolean | undefined;
}

/** A file's bytes on their way. `masked` means that a secret in it was overwritten. */
export interface OpenedFile {
  response: Response;
  masked?: boolean | undefined;
}

interface FileTableProps {
  files: ListedFile[];
  /** Without it, the files are only listed. */
  open?: ((file: ListedFile, signal?: AbortSignal) => Promise<OpenedFile>) | undefined;
  directoryLink?(path: string): string;
}

export function FileTable({ files, open, directoryLink }: FileTableProps): ReactNode {
  const [viewed, setViewed] = useState<string>();
  const [most, setMost] = useState(FILES_AT_ONCE);

  function nameOf({ path, name = path, type }: ListedFile): ReactNode {
    const text = <code>{visible(type === 'directory' ? `${name}/` : name).replaceAll('\n', '↵')}</code>;
    if (type === 'directory' && directoryLink)
      return (
        <a className="touch" href={directoryLink(path)} data-stop>
          {text}
        </a>
      );
    if (type !== 'file' || !open) return text;
    return (
      <Expander isOpen={viewed === path} onToggle={() => setViewed(viewed === path ? undefined : path)}>
        {text}
      </Expander>
    );
  }
  const columns: Column<ListedFile>[] = [
    { name: 'Name', className: 'wrapped', narrow: 'line', cell: nameOf },
    {
      name: 'Size',
      width: '7rem',
      className: 'number',
      narrow: 'bare',
      cell: (file) => (file.type === 'file' ? bytes(file.bytes) : file.type),
    },
    {
      name: 'Modified',
      width: '11rem',
      className: 'quiet digits',
      narrow: 'bare',
      cell: (file) => time(file.modifiedAt ?? null),
    },
  ];
  if (open)
    columns.push({
      name: 'Download',
      width: '8rem',
      className: 'number wrapped',
      narrow: 'bare',
      cell: (file) => file.type === 'file' && <SaveButton file={file} open={open} />,
    });
  return (
    <>
      <Table
        className="files"
        columns={columns}
        rows={files.slice(0, most)}
        keyOf={({ path }) => path}
        below={(file) => open && file.path === viewed && <FileView file={file} open={open} />}
      />
      {files.length > FILES_AT_ONCE && (
        <footer className="row">
          <span className="quiet">
            {count(Math.min(most, files.length))} of {count(files.length)}
          </span>
          <Button className="end" isBusy={most >= files.length} onClick={() => setMost(2 * most)}>
            Show more
          </Button>
        </footer>
      )}
    </>
  );
}

interface FileProps {
  file: ListedFile;
  open: NonNullable<FileTableProps['open']>;
}

const MASKED = 'A secret in it was overwritten.';

function SaveButton({ file, open }: FileProps): ReactNode {
  const saving = useMutation({
    async mutationFn() {
      const { response, masked } = await open(file);
      save(file.path, await response.blob().catch(cutShort));
      return { masked };
    },
  });
  return (
    <>
      <Button
        aria-label={`Save ${visible(file.name ?? file.path)}`}
        isBusy={saving.isPending}
        onClick={() => saving.mutate()}
      >
        {saving.isPending ? 'Saving…' : 'Save'}
      </Button>{' '}
      <ActionError action={saving} />
      {saving.data?.masked && (
        <span className="warn" role="status">
          {MASKED}
        </span>
      )}
    </>
  );
}

function FileView({ file, open }: FileProps): ReactNode {
  const { data, error } = useQuery({
    queryKey: [useId(), file.path, file.modifiedAt],
    gcTime: 0,
    async queryFn({ signal }) {
      const { response, masked } = await open(file, signal);
      return { ...(await readStart(response).catch(cutShort)), masked };
    },
  });
  if (error)
    return (
      <p className="bad" role="alert">
        {sentence(error.message)}
      </p>
    );
  if (!data) return <Loading />;
  const { text, isWhole, masked } = data;
  // Text has no NUL, and nearly every other kind of file has one near its start.
  if (text.includes('\0')) return <p className="quiet">It is not text. Save it to open it.</p>;
  return (
    <div className="stack">
      {text ? (
        <OutputText label={`The text of ${visible(file.path)}`} text={text} />
      ) : (
        <p className="quiet">It is empty.</p>
      )}
      {!isWhole && <p className="quiet">This is only its first {bytes(SHOWN_BYTES)}.</p>}
      {masked && <p className="warn">{MASKED}</p>}
    </div>
  );
}

async function readStart({ body }: Response): Promise<{ text: string; isWhole: boolean }> {
  const reader = body?.getReader();
  let start = new Blob();
  for (let read = await reader?.read(); read?.value; read = await reader?.read()) {
    start = new Blob([start, read.value]);
    if (start.size > SHOWN_BYTES) await reader?.cancel();
  }
  const head = new Uint8Array(await start.slice(0, SHOWN_BYTES).arrayBuffer());
  return { text: legacyHookDecode(head), isWhole: start.size <= SHOWN_BYTES };
}

function cutShort(): never {
  throw new ApiError({ code: 'unavailable', message: 'the file did not arrive whole' });
}
