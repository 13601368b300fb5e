import { type DOMAttributes, type KeyboardEvent, useEffect, useState } from 'react';

const STEPS: Record<string, number | undefined> = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 };

export type RowHandlers = Pick<DOMAttributes<HTMLElement>, 'onFocus' | 'onBlur'>;

/** Tells when the keyboard is in a table, so that a live table can hold still. */
export function useRowNavigation(): [hasKeyboardFocus: boolean, handlers: RowHandlers] {
  const [hasKeyboardFocus, setKeyboardFocus] = useState(false);
  // A row that is removed loses the focus without an event.
  useEffect(() => {
    if (!document.activeElement?.closest('table')) setKeyboardFocus(false);
  });
  return [
    hasKeyboardFocus,
    {
      onFocus: ({ target }) => setKeyboardFocus(target.matches(':focus-visible')),
      onBlur: () => setKeyboardFocus(false),
    },
  ];
}

export function stepThroughRows(event: KeyboardEvent<HTMLElement>): void {
  const step = STEPS[event.key];
  if (!step || event.ctrlKey || event.metaKey || event.altKey) return;
  const stops = [...event.currentTarget.querySelectorAll<HTMLElement>('[data-stop]')];
  const at = stops.findIndex((stop) => stop.closest('tr')?.contains(document.activeElement));
  // In an opened row, the keys scroll its text.
  if (at < 0) return;
  stops[at + step]?.focus();
  event.preventDefault();
}
