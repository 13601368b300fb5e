import { createStore } from '../store.ts';

const KEY = 'execfleet-theme';
const system = matchMedia('(prefers-color-scheme: dark)');

export const theme = createStore(apply());

system.addEventListener('change', () => theme.set(apply()));

/** Choosing the system's theme clears the override, so that the console follows the system again. */
export function toggleTheme(): void {
  const next = theme.get() === 'dark' ? 'light' : 'dark';
  if ((next === 'dark') === system.matches) localStorage.removeItem(KEY);
  else localStorage.setItem(KEY, next);
  theme.set(apply());
}

function apply(): 'light' | 'dark' {
  const isDark = localStorage.getItem(KEY) === null ? system.matches : localStorage.getItem(KEY) === 'dark';
  document.documentElement.dataset.theme = isDark ? 'dark' : 'light';
  return isDark ? 'dark' : 'light';
}
