import { type Command, Option } from 'commander';
import { OWN_FLEET_FLAGS } from '../flags/setting-flags.ts';
import { collect, command } from './command-builder.ts';
import { addLimitFlags } from './job-flags.ts';

export function addGradingCommands(program: Command): void {
  const grade = command(program, 'grade', 'judge a source file against a directory of cases', OWN_FLEET_FLAGS)
    .argument('<source>', 'the submission')
    .argument('<cases>', 'a directory with NAME.in for each case, and NAME.ans or NAME.out')
    .option('--language <name>', "as listed by `execfleet languages` (default: by the file's extension)")
    .addOption(
      new Option('--compare <how>', 'how output is compared (default: lines)').choices(['exact', 'lines', 'tokens']),
    )
    .option('--tolerance <n>', 'how far apart two numbers may be, absolutely or relatively')
    .option('--checker <source>', 'a program that judges the output')
    .option('--interactor <source>', 'a program that talks to the submission')
    .option('--judge-file <[PATH=]local>', 'a further file for the checker or the interactor; repeatable', collect)
    .option('--stop-on-failure', 'skip the cases after the first that fails')
    .option('--parallel <n>', 'how many cases may run side by side (default: 1)')
    .option('--json', 'print the whole grade as JSON');
  addLimitFlags(grade, 'Limits of each case:').action(async (source, cases, flags) =>
    (await import('../commands/grading/grade.ts')).grade(source, cases, flags),
  );

  command(program, 'languages', 'list the languages that some worker can run', OWN_FLEET_FLAGS)
    .option('--json', 'print one JSON object a line')
    .action(async (flags) => (await import('../commands/grading/languages.ts')).languages(flags));
}
