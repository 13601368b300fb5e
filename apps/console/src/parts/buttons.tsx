import { type UseMutationResult, useMutation } from '@tanstack/react-query';
import { type ComponentProps, type ReactNode, useId, useRef } from 'react';
import { sentence } from '../format.ts';
import { hasCode, lastAnswerAt } from '../gateway/api.ts';

/** Long enough to be read, even if the gateway is back at once. */
const OUTAGE_SHOWN_MS = 3000;

/** A button that is disabled loses the focus, so one that is busy only looks and acts so. */
export function Button({ isBusy, onClick, ...rest }: ComponentProps<'button'> & { isBusy: boolean }): ReactNode {
  return (
    <button
      type="button"
      aria-disabled={isBusy}
      onClick={isBusy ? (event) => event.preventDefault() : onClick}
      {...rest}
    />
  );
}

/** Why an action failed. An outage is forgotten once the gateway answers again. */
export function ActionError({ action: { error } }: { action: Pick<UseMutationResult, 'error'> }): ReactNode {
  const answeredAt = lastAnswerAt.use();
  if (!error || (hasCode(error, 'unavailable') && answeredAt > error.at + OUTAGE_SHOWN_MS)) return null;
  return (
    <span className="bad" role="alert">
      {sentence(error.message)}
    </span>
  );
}

interface ConfirmProps {
  label: string;
  /** The label while it is under way. */
  doing: string;
  isUnderWay?: boolean;
  question: string;
  yes: string;
  no: string;
  act(): Promise<unknown>;
  /** What will happen. */
  children: ReactNode;
}

/** For what cannot be undone. */
export function ConfirmButton({
  label,
  doing,
  isUnderWay = false,
  question,
  yes,
  no,
  act,
  children,
}: ConfirmProps): ReactNode {
  const [dialog, id] = [useRef<HTMLDialogElement>(null), useId()];
  const action = useMutation({ mutationFn: act });
  const isBusy = action.isPending || isUnderWay;
  function confirm(): void {
    dialog.current?.close();
    // The button is about to go.
    dialog.current?.closest('main')?.focus({ preventScroll: true });
    action.mutate();
  }
  return (
    <div className="row end">
      <ActionError action={action} />
      <Button className="danger" isBusy={isBusy} onClick={() => dialog.current?.showModal()}>
        {isBusy ? doing : label}
      </Button>
      <dialog ref={dialog} aria-labelledby={id}>
        <div className="stack">
          <h2 id={id}>{question}</h2>
          <p>{children} The audit trail records who asked.</p>
          <div className="row">
            <button type="button" className="end" onClick={() => dialog.current?.close()}>
              {no}
            </button>
            <button type="button" className="danger" onClick={confirm}>
              {yes}
            </button>
          </div>
        </div>
      </dialog>
    </div>
  );
}

/** Opens or closes the row below its own. */
export function Expander({
  isOpen,
  onToggle,
  children,
}: {
  isOpen: boolean;
  onToggle(): void;
  children: ReactNode;
}): ReactNode {
  return (
    <button type="button" className="expander" aria-expanded={isOpen} onClick={onToggle} data-stop>
      {children}
    </button>
  );
}
