// Puts the focus and the scroll where a browser would, if each page were a document of its own.
import { type RefObject, useEffect, useRef } from 'react';
import { navigations } from './route.ts';

/** The link by which a page was left, kept in that page's entry in the browser's history. */
interface Departure {
  href: string;
  /** Among the page's links to that address. */
  nth: number;
  top: number;
}

history.scrollRestoration = 'manual';

/** `place` changes with the page, but not with its parameters. */
export function usePageFocus(main: RefObject<HTMLElement | null>, place: string): void {
  const lastPlace = useRef<string>(undefined);
  const moves = navigations.use();

  useEffect(() => {
    function recordDeparture({ target }: MouseEvent): void {
      const link = target instanceof Element ? target.closest<HTMLAnchorElement>('main a[href]') : null;
      const href = link?.getAttribute('href') ?? '';
      const departure = link && { href, nth: linksTo(href).indexOf(link), top: scrollY };
      if (departure) history.replaceState(departure satisfies Departure, '');
    }
    addEventListener('click', recordDeparture);
    return () => removeEventListener('click', recordDeparture);
  }, []);

  // biome-ignore lint/correctness/useExhaustiveDependencies: it is for each move, even to the same place
  useEffect(() => {
    const page = main.current as HTMLElement;
    const departure: Departure | null = history.state;
    const isNewPlace = lastPlace.current !== place;
    lastPlace.current = place;
    const focusPageIfLost = (): void => {
      if (document.activeElement === document.body) page.focus({ preventScroll: true });
    };
    if (isNewPlace || departure) page.focus({ preventScroll: true });
    if (isNewPlace || !departure) scrollTo(0, 0);
    document.activeElement?.closest('main *')?.scrollIntoView({ block: 'nearest' });

    // The link that was followed may go, and the one to return to may come, only once the page has its data.
    function settle(): void {
      focusPageIfLost();
      const link = departure && document.activeElement === page && linksTo(departure.href)[departure.nth];
      if (!link) return;
      scrollTo(0, departure.top);
      link.focus();
      observer.disconnect();
    }
    const observer = new MutationObserver(settle);
    observer.observe(page, { childList: true, subtree: true });
    const acting = new AbortController();
    for (const kind of ['keydown', 'pointerdown', 'wheel'])
      addEventListener(kind, () => observer.disconnect(), { signal: acting.signal, passive: true });
    settle();
    return () => {
      observer.disconnect();
      acting.abort();
    };
  }, [main, place, moves]);
}

function linksTo(href: string): HTMLAnchorElement[] {
  return [...document.querySelectorAll<HTMLAnchorElement>('main a')].filter(
    (link) => link.getAttribute('href') === href,
  );
}
