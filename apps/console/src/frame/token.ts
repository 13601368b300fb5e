// The token lasts as long as the tab. It is never in a cookie, so no other site can make a browser send it.
import { createStore } from '../store.ts';

const KEY = 'execfleet-token';
const STALE_LINK = 'that link was of an earlier `execfleet dev`; open the one that it has printed now';

type Message = { kind: 'ask' } | { kind: 'have' | 'drop'; token: string };
const otherTabs = new BroadcastChannel(KEY);
const broadcast = (message: Message): void => otherTabs.postMessage(message);

export const signedIn = createStore<{ token: string | null; whyEnded?: string }>({
  token: sessionStorage.getItem(KEY),
});

export interface SubjectToken {
  token?: string;
  capabilities?: string[];
  /** Why the gateway refused the last one. */
  whyEnded?: string;
}

/** Tokens that were pasted to work as another subject, by that subject. They last until the page is reloaded. */
export const subjectTokens = createStore(new Map<string, SubjectToken>());

export function signIn(token: string): void {
  sessionStorage.setItem(KEY, token);
  subjectTokens.set(new Map());
  signedIn.set({ token });
}

/** Signs out every tab that has this token, because another tab would otherwise share it again. */
export function signOut(whyEnded?: string): void {
  const { token } = signedIn.get();
  if (token) broadcast({ kind: 'drop', token });
  forget(
    whyEnded && /^[\da-f]{32}$/.test(token ?? '') && whyEnded.includes('not an execfleet token')
      ? STALE_LINK
      : whyEnded,
  );
}

function forget(whyEnded: string | undefined): void {
  sessionStorage.removeItem(KEY);
  subjectTokens.set(new Map());
  signedIn.set({ token: null, whyEnded });
}

export function setSubjectToken(subject: string, given: SubjectToken): void {
  subjectTokens.set(new Map([...subjectTokens.get(), [subject, given]]));
}

/** Takes a link's token out of the address bar. */
export function signInFromLink(): void {
  const token = /^#token=([\w.~-]+)$/.exec(location.hash)?.[1];
  if (!token) return;
  history.replaceState(null, '', '#/');
  signIn(token);
}

/** Lets a new tab get the token from the open tabs of this origin, so that links open signed in. */
export function shareWithOtherTabs(): void {
  let isAsking = signedIn.get().token === null;
  otherTabs.onmessage = ({ data }: MessageEvent<Message>) => {
    const { token } = signedIn.get();
    if (data.kind === 'ask' && token) broadcast({ kind: 'have', token });
    if (data.kind === 'drop' && data.token === token) forget('another tab has signed out, or had the token refused');
    if (data.kind !== 'have' || !isAsking) return;
    isAsking = false;
    if (!token) signIn(data.token);
  };
  if (isAsking) broadcast({ kind: 'ask' });
  setTimeout(() => {
    isAsking = false;
  }, 2000);
}
