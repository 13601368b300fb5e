import { Command } from 'commander';
import manifest from '../../../../package.json' with { type: 'json' };
import { addAccessCommands } from './access-program.ts';
import { addAuditCommands } from './audit-program.ts';
import { addBlobCommands } from './blob-program.ts';
import { addFleetCommands } from './fleet-program.ts';
import { addGradingCommands } from './grading-program.ts';
import { HELP } from './help.ts';
import { addImageCommands } from './image-program.ts';
import { addJobCommands } from './job-program.ts';
import { addOrchestrationCommands } from './orchestration-program.ts';
import { addSessionCommands } from './session-program.ts';
import { addWitnessCommands } from './witness-program.ts';
import { addWorkspaceCommands } from './workspace-program.ts';

export function buildProgram(): Command {
  const program = new Command('execfleet')
    .description('Runs unreviewed commands in sandboxes on a fleet of workers, and keeps an audit trail.')
    .version(manifest.version)
    .enablePositionalOptions()
    .exitOverride()
    .addHelpText('after', HELP.program);
  addJobCommands(program);
  addOrchestrationCommands(program);
  addGradingCommands(program);
  addSessionCommands(program.command('session').description('keep a sandbox up, with terminals and ports'));
  addWorkspaceCommands(program.command('workspace').description('read and write the files that last across jobs'));
  addBlobCommands(program.command('blob').description('store files and directories once, for jobs to name'));
  addFleetCommands(program);
  addWitnessCommands(program);
  addImageCommands(program.command('image').description("pull, list and remove this host's unpacked images"));
  addAccessCommands(program);
  addAuditCommands(program.command('audit').description('read and verify the audit trail'));
  return program;
}
