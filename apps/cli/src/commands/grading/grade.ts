import { extname } from 'node:path';
import { BUILT_IN_LANGUAGES } from '@execfleet/policy';
import { ExecfleetError, formatRoughBytes, quote } from '@execfleet/protocol';
import type { CaseGrade, Grade, GradeRequest, Language } from '@execfleet/sdk';
import type { SettingOverrides } from '@execfleet/sdk/settings';
import { filesFrom } from '../../flags/file-flags.ts';
import { type LimitFlags, limitsFrom } from '../../flags/limit-flags.ts';
import { countFlag } from '../../flags/settings.ts';
import { EXIT } from '../../output/exit-codes.ts';
import { printJson, printLines } from '../../output/terminal.ts';
import { interruptSignal } from '../../process/interruption.ts';
import { withAnyFleet } from '../../process/with-fleet.ts';
import { readBytes, readCases } from './read-cases.ts';

interface GradeFlags extends SettingOverrides, LimitFlags, Pick<GradeRequest, 'compare' | 'stopOnFailure'> {
  language?: string;
  tolerance?: string;
  checker?: string;
  interactor?: string;
  judgeFile?: string[];
  parallel?: string;
  json?: boolean;
}

const OTHER_EXTENSIONS = new Map(Object.entries({ '.cc': '.cpp', '.cxx': '.cpp', '.bash': '.sh', '.cjs': '.js' }));

export async function grade(file: string, directory: string, flags: GradeFlags): Promise<void> {
  const { compare, stopOnFailure, checker, interactor } = flags;
  const request = {
    ...{ compare, stopOnFailure, limits: limitsFrom(flags), source: await readBytes(file, 'the source') },
    cases: await readCases(directory, (checker ?? interactor) === undefined),
    tolerance: flags.tolerance === undefined ? undefined : toleranceFrom(flags.tolerance),
    parallel: flags.parallel === undefined ? undefined : countFlag('--parallel', flags.parallel, 1, 1024),
  };
  const { files } = await filesFrom(flags.judgeFile);
  const signal = interruptSignal();
  const graded = await withAnyFleet(
    flags,
    async (client) => {
      const until = flags.language ? ({ name }: Language) => name === flags.language : isFor(file);
      const offered = await client.languages({ until, signal });
      const judge = async (path: string | undefined) =>
        path === undefined
          ? undefined
          : { language: languageOf(path, offered), source: await readBytes(path, 'the judge'), files };
      const language = flags.language ?? languageOf(file, offered);
      return client.grade(
        { ...request, language, checker: await judge(checker), interactor: await judge(interactor) },
        { signal },
      );
    },
    { isOneJob: true },
  );
  signal.throwIfAborted();

  const isFault = graded.verdict === 'judge_error' || graded.verdict === 'fleet_error';
  if (graded.verdict !== 'accepted') process.exitCode = isFault ? EXIT.fleetFault : EXIT.failure;
  await (flags.json ? printJson(graded) : printLines(describe(graded), true));
}

function toleranceFrom(written: string): number {
  const tolerance = written.trim() === '' ? Number.NaN : Number(written);
  if (Number.isFinite(tolerance) && tolerance >= 0) return tolerance;
  throw new ExecfleetError('invalid_args', `--tolerance must be a number such as 1e-6, not ${quote(written)}`);
}

function isFor(file: string): (language: Language) => boolean {
  return ({ source }) => extname(source) === (OTHER_EXTENSIONS.get(extname(file)) ?? extname(file));
}

function languageOf(file: string, offered: Language[]): string {
  const matching = offered.filter(isFor(file));
  // An entry such as `pytest` has the extension of `python`, and sorts before it.
  const found = matching.find(({ name }) => BUILT_IN_LANGUAGES.has(name)) ?? matching[0];
  if (found) return found.name;
  const known = offered.map(({ source }) => extname(source)).join(' ') || 'none';
  throw new ExecfleetError('invalid_args', `no worker offers a language for ${quote(file)} (extensions: ${known})`);
}

function describe({ verdict, message, passed, cases }: Grade): string[] {
  const width = Math.max(0, ...cases.map(({ name }) => name.length));
  return [
    ...cases.map((each) => `${each.name.padEnd(width)}  ${describeCase(each)}`),
    ...(message ? message.trimEnd().split('\n') : []),
    cases.length > 0 ? `${verdict} (${passed} of ${cases.length} passed)` : verdict,
  ];
}

function describeCase({ verdict, usage, difference, signal, exitCode }: CaseGrade): string {
  if (verdict === 'skipped') return verdict;
  const line = `${verdict.padEnd(13)} ${String(usage.cpuMs).padStart(5)} ms  ${formatRoughBytes(usage.peakMemoryBytes)}`;
  if (verdict === 'runtime_error') return `${line}  ${signal ?? `exit code ${exitCode}`}`;
  if (verdict !== 'wrong_answer' || !difference) return line;
  const [expected, actual] = [difference.expected, difference.actual].map((text) =>
    text === null ? 'the end' : quote(text),
  );
  return `${line}  line ${difference.line}: expected ${expected}, got ${actual}`;
}
