// The server that the fault run's jobs fetch from.
import { temporaryDirectory, temporaryFile } from '../support/host/temporary.ts';
import { certificateIn, mockSite } from '../support/servers/servers.ts';

export const SECRET = 'canary-of-the-fault-run';

export async function startSite() {
  const tls = certificateIn(temporaryDirectory());
  const requests: { method: string; key: string; hasSecret: boolean; time: number }[] = [];
  const { url, entry } = await mockSite(({ method, url, headers }, response) => {
    requests.push({ method, key: url.split('/')[1], hasSecret: headers['x-key'] === SECRET, time: Date.now() });
    response.end(`${headers['x-key']}\n`);
  }, tls);
  const secrets = { site: { file: temporaryFile('secret', SECRET), inject: { host: entry, header: 'X-Key' } } };
  return { url, requests, policy: { hosts: [entry], secrets }, env: { NODE_EXTRA_CA_CERTS: tls.cert } };
}
