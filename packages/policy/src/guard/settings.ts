import { ExecfleetError } from '@execfleet/protocol';
import { RE2JS } from 're2js';

/** The rules that a policy can switch off one by one, each with what it stops. */
export const RULES = {
  'rm-force': 'removes recursively or by force',
  'windows-delete': 'is a forced or recursive Windows delete',
  'disk-format': 'formats a disk',
  dd: 'copies raw blocks',
  'block-device': 'writes to a block device',
  power: 'shuts down or restarts the machine',
  'fork-bomb': 'is a function that starts copies of itself',
  'command-substitution': 'is a command substitution',
  'variable-expansion': 'is a variable expansion in braces',
  'dynamic-command': 'runs a command that cannot be known beforehand',
  'pipe-to-shell': 'feeds a script to a shell',
  heredoc: 'is a here-document',
  sudo: 'switches user',
  chmod: 'changes permissions',
  chown: 'changes ownership',
  kill: 'kills by name or with SIGKILL',
  ssh: 'runs on another host',
  eval: 'evaluates text as a command',
  source: 'runs a file in the current shell',
  'npm-global': 'changes global packages',
  'pip-user': "installs into the user's site packages",
  'system-packages': "changes the system's packages",
  docker: 'runs a command in a container',
  'git-push': 'pushes to a remote',
  'git-force': 'is a forced push',
};

export type RuleName = keyof typeof RULES;

export const RULE_NAMES = Object.keys(RULES) as [RuleName, ...RuleName[]];

export const PROFILES = ['strict', 'destructive'] as const;

/** The rules that the destructive profile enforces. `command-rules.ts` lists the mild uses of them that it allows. */
export const DESTRUCTIVE_RULES: ReadonlySet<RuleName> = new Set([
  'rm-force',
  'windows-delete',
  'disk-format',
  'block-device',
  'power',
  'fork-bomb',
  'pipe-to-shell',
  'sudo',
  'chmod',
  'chown',
  'docker',
  'git-force',
]);

/** Refusals that come from other options, or from the guard's own bounds. */
export type Refusal = RuleName | 'custom' | 'outside-workspace' | 'path-traversal' | 'unparsable';

export interface GuardSettings {
  /**
   * The policy's block from which the other fields were built. Unlike compiled patterns, it can be sent to another
   * process.
   */
  written: ShellToolBlock;
  /** Empty, as is `deny`, when the deny rules are off. */
  rules: ReadonlySet<RuleName>;
  deny: RE2JS[];
  allow: RE2JS[];
  restrict: boolean;
  workspace: string;
}

export interface ShellToolBlock {
  profile?: (typeof PROFILES)[number];
  enable_deny_patterns: boolean;
  custom_deny_patterns: string[];
  custom_allow_patterns: string[];
  disabled_rules: RuleName[];
  restrict_to_workspace: boolean;
  workspace: string;
}

export function guardSettings(block: ShellToolBlock): GuardSettings {
  const enabled = block.enable_deny_patterns;
  const offered = block.profile === 'destructive' ? [...DESTRUCTIVE_RULES] : RULE_NAMES;
  return {
    written: block,
    rules: new Set(offered.filter((name) => enabled && !block.disabled_rules.includes(name))),
    deny: enabled ? block.custom_deny_patterns.map(compilePattern) : [],
    allow: block.custom_allow_patterns.map(compilePattern),
    restrict: block.restrict_to_workspace,
    workspace: block.workspace,
  };
}

/** These rules stop the very things that the operator allows by letting a job be root in an image. */
const ROOTS_WORK: readonly RuleName[] = ['sudo', 'chmod', 'chown', 'npm-global', 'pip-user', 'system-packages'];

export function forRoot(settings: GuardSettings): GuardSettings {
  return { ...settings, rules: new Set([...settings.rules].filter((rule) => !ROOTS_WORK.includes(rule))) };
}

/** RE2 matches in time linear in the command, whatever the pattern. */
export function compilePattern(source: string): RE2JS {
  return RE2JS.compile(source);
}

export function blocked(rule: Refusal, explanation: string): ExecfleetError {
  return new ExecfleetError('guard_blocked', `blocked by the shell guard's rule ${rule}: ${explanation}`, { rule });
}
