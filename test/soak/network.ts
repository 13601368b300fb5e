// Hosts on a bridge, each a network namespace with a firewall of its own. The fleet is on the bridge itself.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { execa } from 'execa';
import { onTestFinished } from 'vitest';

export const FLEET_ADDRESS = '10.200.0.1';

const run = ([program, ...args]: string[], input = '') => execFileSync(program, args, { input, encoding: 'utf8' });
const ip = (lines: string[], enter: string[] = []) => run([...enter, '/sbin/ip', '-batch', '-'], lines.join('\n'));

export function startNetwork(hosts: number) {
  ip(['link set lo up', 'link add name lan type bridge', `address add ${FLEET_ADDRESS}/24 dev lan`, 'link set lan up']);
  return Promise.all(Array.from({ length: hosts }, (_, at) => startHost(at + 2)));
}

async function startHost(number: number) {
  const holder = execa('unshare', ['--net', 'sh', '-c', 'echo; exec cat'], { reject: false });
  onTestFinished(() => holder.kill() && holder.then(() => {}));
  await once(holder.stdout, 'data');
  const [address, enter, port] = [
    `10.200.0.${number}`,
    ['nsenter', `--net=/proc/${holder.pid}/ns/net`],
    `host${number}`,
  ];
  ip([`link add name ${port} type veth peer name eth0 netns ${holder.pid}`, `link set ${port} master lan up`]);
  ip(['link set lo up', `address add ${address}/24 dev eth0`, 'link set eth0 up'], enter);
  const nft = (script: string) => run([...enter, '/sbin/nft', '--file', '-'], script);

  return {
    address,
    enter,
    /** Applies a rule to what comes in and one to what goes out, and gives how many packets they met meanwhile. */
    async filter({ input = '', output = '' }, meanwhile: () => Promise<unknown>) {
      const chain = (hook: string, rule: string) => `chain ${hook} { type filter hook ${hook} priority 0\n${rule}\n}`;
      nft(`table ip faults {\n${chain('input', input)}\n${chain('output', output)}\n}`);
      await meanwhile();
      const counted = nft('list table ip faults').matchAll(/packets (\d+)/g);
      nft('delete table ip faults');
      return [...counted].reduce((sum, [, packets]) => sum + Number(packets), 0);
    },
  };
}

export type Host = Awaited<ReturnType<typeof startHost>>;
