// The flags that a job and a session both take.
import { type Command, Option } from 'commander';
import { collect } from './command-builder.ts';

export function addEnvironmentFlags(target: Command): Command {
  return target
    .option('--cwd <path>', 'the working directory in the sandbox (default: /workspace)')
    .option('-e, --env <NAME=value>', 'set a variable; repeatable', collect)
    .option('--secret <NAME=secret>', "set a variable to one of the worker's secrets; repeatable", collect);
}

export function addImageFlags(target: Command): Command {
  return target
    .option('--image <name|source>', "one of the policy's images, or for a temporary fleet the source of any")
    .addOption(new Option('--user <name>', 'root can change its own copy of the image').choices(['job', 'root']))
    .addOption(
      new Option('--persist <what>', 'all keeps the home, /tmp and changes to the image with the workspace').choices([
        'workspace',
        'all',
      ]),
    );
}

export function addLimitFlags(target: Command, heading: string, except: string[] = []): Command {
  const flags = {
    '--timeout <time>': 'wall-clock time, such as 500ms, 30s or 2m',
    '--grace <time>': 'the time between SIGTERM and SIGKILL',
    '--cpu-time <time>': 'CPU time of all its processes together',
    '--memory <size>': 'memory, such as 256m or 2g',
    '--cpus <n>': 'how many cores it may keep busy',
    '--processes <n>': 'processes and threads at once',
    '--file-size <size>': 'the largest file that it may write',
    '--open-files <n>': 'open files in each process',
    '--output <size>': 'how much of stdout, and of stderr, is kept',
    '--scratch <size>': 'room in each of /workspace, /tmp and /dev/shm',
    '--stack <size>': "the stack of each process's main thread",
  };
  for (const [flag, description] of Object.entries(flags))
    if (!except.includes(flag)) target.addOption(new Option(flag, description).helpGroup(heading));
  return target;
}

export function addOrchestrationFlags(target: Command): Command {
  return target
    .option('--tag <name:value>', 'a tag to list, count and cancel jobs by; repeatable', collect)
    .option('--delay <time>', 'start no sooner than this')
    .option('--callback <url>', 'post the result there, signed');
}
