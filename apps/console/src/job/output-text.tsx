import { type ReactNode, useMemo } from 'react';
import { TextBox } from '../parts/basics.tsx';
import { type Piece, transcriptOf } from './transcript.ts';

const CLASSES = { stdout: '', stderr: 'warn', gap: 'gap quiet' };

export function Pieces({ pieces }: { pieces: Piece[] }): ReactNode {
  return pieces.map(({ key, kind, style, text }) => (
    <span key={key} className={`${CLASSES[kind]} ${style}`.trim() || undefined}>
      {text}
    </span>
  ));
}

/** What a program wrote, to a stream or a file, with its colours. */
export function OutputText({ label, text }: { label: string; text: string }): ReactNode {
  const { pieces, isCut } = useMemo(() => transcriptOf(text), [text]);
  return (
    <>
      <TextBox label={label}>
        <Pieces pieces={pieces} />
      </TextBox>
      {isCut && <p className="quiet">The start is left out here.</p>}
    </>
  );
}
