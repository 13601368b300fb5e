// No imports: the console's pages use this too.

/** A job's command as a person would write it, from its kind and its audited argv. */
export function commandLineOf(kind: string, argv: string[]): string {
  if (kind === 'shell') return argv[3] ?? '';
  if (kind === 'openSession') return argv.join(' ');
  if (kind === 'python')
    return [argv[2] ?? '', ...(argv.length > 3 ? [`# with ${asWords(argv.slice(3))}`] : [])].join('\n');
  return asWords(argv);
}

function asWords(argv: string[]): string {
  return argv.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`)).join(' ');
}
