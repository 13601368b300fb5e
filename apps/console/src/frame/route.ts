// Pages are named in the fragment, so the console works under any path that a proxy gives it.
import { createStore } from '../store.ts';
import { signInFromLink } from './token.ts';

export interface Route {
  page: string;
  id: string;
  query: URLSearchParams;
}

export const route = createStore(readRoute());

/** Counts the moves through the browser's history, which a change of filter is not. */
export const navigations = createStore(0);

addEventListener('hashchange', () => {
  route.set(readRoute());
  navigations.set(navigations.get() + 1);
});

function readRoute(): Route {
  signInFromLink();
  const [, page = '', id = '', query = ''] = /^#\/([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  // Unlike decodeURIComponent, this does not throw on a stray percent sign.
  const decoded = new URLSearchParams(`id=${id.replace(/[+&]/g, encodeURIComponent)}`).get('id') ?? '';
  return { page, id: decoded, query: new URLSearchParams(query) };
}

type Value = string | number | null | undefined;
export type Query = Record<string, Value | Value[]>;

export function withQuery(path: string, query: Query): string {
  const given = Object.entries(query).flatMap(([name, values]) =>
    [values].flat().flatMap((value) => (value ? [[name, String(value)]] : [])),
  );
  return given.length > 0 ? `${path}?${new URLSearchParams(given)}` : path;
}

export function pathSegment(text: string): string {
  return encodeURIComponent(text.toWellFormed());
}

export function jobLink(id: string): string {
  return `#/jobs/${pathSegment(id)}`;
}

export function sessionLink(id: string): string {
  return `#/sessions/${pathSegment(id)}`;
}

/** Each subject has tags and workspaces of its own. */
export function linkTo(page: 'tags' | 'workspaces', name: string, subject: string): string {
  return withQuery(`#/${page}/${pathSegment(name)}`, { subject });
}

/** The address of this page, with some of its parameters changed. */
export function linkWith(changes: Query): string {
  return withQuery(location.hash.replace(/\?.*/, '') || '#/', { ...Object.fromEntries(route.get().query), ...changes });
}

/** With no new entry in the browser's history. */
export function changeQuery(changes: Query): void {
  replaceRoute(linkWith(changes));
}

export function replaceRoute(link: string): void {
  history.replaceState(null, '', link);
  route.set(readRoute());
}
