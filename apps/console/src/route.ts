// Pages are named in the fragment, so the console works under any path that a proxy gives it.
import { signInFromLink } from './session.ts';
import { createStore } from './store.ts';

export interface Route {
  page: string;
  id: string;
  query: URLSearchParams;
}

export const route = createStore(readRoute());

addEventListener('hashchange', () => route.set(readRoute()));

function readRoute(): Route {
  signInFromLink();
  const [, page = '', id = '', query = ''] = /^#\/([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { page, id, query: new URLSearchParams(query) };
}

export type Query = Record<string, string | number | null | undefined>;

export function withQuery(path: string, query: Query): string {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return given.length > 0 ? `${path}?${new URLSearchParams(given)}` : path;
}

export function jobLink(id: string): string {
  return `#/jobs/${encodeURIComponent(id.toWellFormed())}`;
}

/** With no new entry in the browser's history. */
export function changeQuery(changes: Query): void {
  const query = { ...Object.fromEntries(route.get().query), ...changes };
  history.replaceState(null, '', withQuery(location.hash.replace(/\?.*/, '') || '#/', query));
  route.set(readRoute());
}
