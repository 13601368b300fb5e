import type { CommandPlan } from '@execfleet/protocol';

/**
 * The first of the user's files is read, as by a login shell. /etc/profile is not, since it would replace the PATH of the
 * image and of the policy's toolchains. There is no line break, so that the script's lines keep their numbers.
 */
const READ_PROFILE =
  'if [ -r ~/.bash_profile ]; then . ~/.bash_profile; elif [ -r ~/.profile ]; then . ~/.profile; fi; ';

export function afterProfile(plan: CommandPlan): CommandPlan {
  return { ...plan, argv: plan.argv.with(-1, READ_PROFILE + plan.argv.at(-1)) };
}
