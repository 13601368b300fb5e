import { readdirSync, readFileSync } from 'node:fs';
import type { Rolldown } from 'tsdown';

/** Writes the licence of each library that a bundle holds a copy of, and fails the build if one has none. */
export function notices(fileName: string, copied: string[] = []): Rolldown.Plugin {
  return {
    name: 'notices',
    generateBundle(_, bundle) {
      const modules = Object.values(bundle).flatMap((output) => (output.type === 'chunk' ? output.moduleIds : []));
      const homes = new Set(
        [...modules, ...copied].flatMap((id) => /^.*\/node_modules\/(@[^/]+\/)?[^/]+/.exec(id)?.[0] ?? []),
      );
      this.emitFile({ type: 'asset', fileName, source: [...homes].sort().map(noticeOf).join('\n\n') });
    },
  };
}

function noticeOf(home: string): string {
  const { name, version, license } = JSON.parse(readFileSync(`${home}/package.json`, 'utf8'));
  const file = readdirSync(home).find((each) => /^licen[cs]e/i.test(each));
  if (!file && !license) throw new Error(`${name} has no licence`);
  return `== ${name} ${version} ==\n\n${file ? readFileSync(`${home}/${file}`, 'utf8').trim() : license}\n`;
}
