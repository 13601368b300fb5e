import { vi } from 'vitest';
import { mockSite } from '../support/servers/servers.ts';

/** It refuses about every fifth callback once, so that some are sent again. */
export async function startReceiver() {
  const [taken, refused] = [[], new Set()];
  const site = await mockSite(({ headers }, response, body) => {
    const isTaken = site.seen.length % 5 !== 0 || refused.has(headers['webhook-id']);
    if (!isTaken) refused.add(headers['webhook-id']);
    if (isTaken && body) taken.push({ headers, body });
    response.writeHead(isTaken ? 204 : 503).end();
  });
  // For jobFor, in this process and in the producers.
  vi.stubEnv('FAULT_RECEIVER', site.url);
  return { ...site, taken };
}
