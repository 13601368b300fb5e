import type { CommandPlan } from '@execfleet/protocol';

/**
 * The first of the user's files is read, as by a login shell. /etc/profile is not, since it would replace the PATH of the
 * image and of the policy's toolchains. There is no line break, so that the script's lines keep their numbers.
 */
const READ_PROFILE =
  'if [ -r ~/.bash_profile ]; then . ~/.bash_profile; elif [ -r ~/.profile ]; then . ~/.profile; fi; ';

/** For a helper such as the `tee` of `exec > >(tee log)`. A server in the background holds its job up for only this long. */
const LATE_OUTPUT_MS = 1000;

export function asLogin(plan: CommandPlan): CommandPlan {
  const argv = plan.argv.with(-1, READ_PROFILE + plan.argv.at(-1));
  return { ...plan, argv, awaitsOutputMs: plan.pty ? undefined : LATE_OUTPUT_MS };
}
