// The token lasts as long as the tab. It is never in a cookie, so no other site can make a browser send it.
import { createStore } from './store.ts';

const KEY = 'execfleet-token';

export const session = createStore<{ token: string | null; whyEnded?: string }>({ token: sessionStorage.getItem(KEY) });

export function signIn(token: string): void {
  sessionStorage.setItem(KEY, token);
  session.set({ token });
}

export function signOut(whyEnded?: string): void {
  sessionStorage.removeItem(KEY);
  session.set({ token: null, whyEnded });
}

/** Takes a link's token out of the address bar. */
export function signInFromLink(): void {
  const token = /^#token=([\w.~-]+)$/.exec(location.hash)?.[1];
  if (!token) return;
  history.replaceState(null, '', '#/');
  signIn(token);
}

/** So that a job can be opened in a new tab, which asks the others of this origin. */
export function shareWithOtherTabs(): void {
  const channel = new BroadcastChannel(KEY);
  let isAsking = session.get().token === null;
  channel.onmessage = ({ data }: MessageEvent<unknown>) => {
    const { token } = session.get();
    if (data === null && token) channel.postMessage(token);
    if (typeof data !== 'string' || !isAsking) return;
    isAsking = false;
    if (!token) signIn(data);
  };
  if (isAsking) channel.postMessage(null);
  setTimeout(() => {
    isAsking = false;
  }, 2000);
}
