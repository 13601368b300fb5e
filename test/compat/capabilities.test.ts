import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { CAPABILITIES, type Capability, DEFAULT_GRANTS, type Job } from 'execfleet';
import { expect, test } from 'vitest';
import { commandLine, parseLines, sharedHost, toLines } from '../support/fleet/cli.ts';
import { localFleet } from '../support/fleet/fleet.ts';
import { all } from '../support/redis/redis.ts';
import { listening, mockSite } from '../support/servers/servers.ts';

test('each capability lets a job do something that it cannot do with all the other ten', async () => {
  const [host, site] = [sharedHost(), await mockSite()];
  const socket = `${host.path}/engine.sock`;
  await listening(
    createServer((_, response) => response.end('mock engine')),
    socket,
  );
  writeFileSync(`${host.path}/note`, '');
  const commands = [
    { name: 'grep', capabilities: ['ShellRead'] },
    { name: 'mkdir', capabilities: ['ShellWrite'] },
  ];
  const fleet = await localFleet({ policy: { ...host.policy, commands, hosts: [site.entry], docker_socket: socket } });
  const fs = [...DEFAULT_GRANTS, { prefix: host.path, mode: 'rw' as const }];

  const jobs: Record<Exclude<Capability, 'HttpAllHosts'>, Job> = {
    ShellRead: { argv: ['grep', 'job', '/etc/passwd'] },
    ShellWrite: { argv: ['mkdir', '/tmp/a'] },
    ShellExecute: { shell: 'true' },
    PythonExec: { python: 'pass' },
    FilesystemRead: { shell: `cat ${host.path}/note` },
    FilesystemWrite: { shell: 'touch a' },
    FilesystemDelete: { shell: 'touch a && rm a' },
    HttpGet: { shell: `curl -sf ${site.url}` },
    HttpPost: { shell: `curl -sf -d a ${site.url}` },
    DockerAccess: {
      shell: `curl -s --unix-socket /var/run/docker.sock http://engine/ | grep mock && test $DOCKER_HOST = unix:///run/docker.sock`,
    },
  };
  const tokenWith = (capabilities: readonly Capability[]) => fleet.issueToken({ subject: 'a', capabilities, fs });
  const succeeds = async (job: Job, capabilities: readonly Capability[]) =>
    (await all(fleet.runMany([job], { token: await tokenWith(capabilities) })))[0].ok;
  const allBut = (withheld: string) => CAPABILITIES.filter((capability) => capability !== withheld);
  for (const [capability, job] of Object.entries(jobs)) {
    expect([await succeeds(job, CAPABILITIES), await succeeds(job, allBut(capability))], capability).toEqual([
      true,
      false,
    ]);
  }
  // Although it lies in a mount, the socket itself is out of reach.
  expect(await succeeds({ shell: `test -S ${socket}` }, allBut('DockerAccess'))).toBe(false);

  // Judged and not run, since no test may contact a public host.
  const input = toLines([{ http: { url: 'https://unlisted.test' } }]);
  const verdicts = [];
  for (const capabilities of [CAPABILITIES, allBut('HttpAllHosts')]) {
    const { stdout } = await commandLine(fleet.dir).cli(['check', '-'], {
      input,
      env: { EXECFLEET_TOKEN: await tokenWith(capabilities) },
    });
    verdicts.push(...parseLines(stdout));
  }
  expect(verdicts).toMatchObject([{ allowed: true }, { allowed: false, error: { code: 'net_denied' } }]);
});
