import { type Command, Option } from 'commander';
import { SETTING_FLAGS, type SettingFlag } from '../flags/setting-flags.ts';
import { HELP } from './help.ts';

export function command(
  parent: Command,
  name: keyof typeof HELP,
  summary: string,
  settings: readonly SettingFlag[],
  help: string = HELP[name],
): Command {
  const added = parent.command(name).description(summary).addHelpText('after', help);
  for (const setting of settings) {
    const [flags, description] = SETTING_FLAGS[setting];
    const option = new Option(flags, description).helpGroup('Settings:');
    added.addOption(['label', 'toolchain', 'dialect'].includes(setting) ? option.argParser<string[]>(collect) : option);
  }
  return added;
}

export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}
