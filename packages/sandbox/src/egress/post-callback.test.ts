import { type EgressRules, hostRuleOf } from '@execfleet/protocol';
import { expect, test } from 'vitest';
import { mockSite } from '../../../../test/support/servers/servers.ts';
import { postCallback } from './post-callback.ts';

test('a name with a private address is called only if that address is listed too, and not for longer than the timeout', async () => {
  const site = await mockSite(({ url }, response) => url === '/hangs' || response.writeHead(204).end());
  const name = `receiver.test:${site.port}`;
  function post(entries: string[], path = '/', timeoutMs = 10_000) {
    const rules: EgressRules = { listed: entries.map(hostRuleOf), anyPublicHost: false, methods: ['HttpPost'] };
    const request = { url: `http://${name}${path}`, method: 'POST', headers: {}, body: '{}' } as const;
    return postCallback(rules, request, timeoutMs, { resolver: async () => ['127.0.0.1'] });
  }
  await expect(post([name])).rejects.toMatchObject({ code: 'net_denied' });
  expect(site.seen).toEqual([]);
  expect(await post([name, site.entry])).toMatchObject({ status: 204 });
  await expect(post([name, site.entry], '/hangs', 50)).rejects.toThrow('did not answer in time');
});
