import { type Capability, type Claims, type EgressRules, HOSTNAME, hostRuleOf, PROXY_PORT } from '@execfleet/protocol';
import type { Policy } from '../policy/policy.ts';

const PROXY = `http://127.0.0.1:${PROXY_PORT}`;
const OWN_LOOPBACK = `localhost,127.0.0.1,::1,0.0.0.0,127.0.0.0/8,${HOSTNAME},127.0.1.1`;

/** Set in both lower and upper case, since curl reads only `http_proxy` and some programs only `HTTP_PROXY`. */
export const PROXY_ENV = {
  http_proxy: PROXY,
  https_proxy: PROXY,
  no_proxy: OWN_LOOPBACK,
  HTTP_PROXY: PROXY,
  HTTPS_PROXY: PROXY,
  NO_PROXY: OWN_LOOPBACK,
  NODE_USE_ENV_PROXY: '1',
};

export function egressRulesFor({ caps, hosts }: Claims, policy: Policy): EgressRules {
  return {
    listed: policy.hosts,
    narrowedTo: hosts?.map(hostRuleOf),
    anyPublicHost: caps.includes('HttpAllHosts'),
    methods: caps.filter((capability) => capability === 'HttpGet' || capability === 'HttpPost'),
  };
}

export function egressCapabilities({ caps }: Claims): Capability[] {
  return caps.filter((capability) => capability.startsWith('Http'));
}
