import {
  type Callback,
  type Claims,
  checkDestination,
  checkRequest,
  covers,
  type EgressRules,
  ExecfleetError,
  hostRuleOf,
  jobErrorFrom,
  methodOfCallback,
  targetOf,
} from '@execfleet/protocol';
import type { Policy } from '../policy/policy.ts';

/**
 * A callback may go to the policy's `callbacks.hosts`, and to wherever the job itself could post. Throws `net_denied`
 * unless this one does. Its sender must still check the addresses that the name resolves to, by the returned rules.
 */
export function checkCallback(
  callback: Callback,
  { caps, hosts }: Pick<Claims, 'caps' | 'hosts'>,
  policy: Policy,
): EgressRules {
  const mayPost = caps.includes('HttpPost');
  const target = targetOf(new URL(callback.url));
  const rules: EgressRules = {
    listed: [...policy.callbacks.hosts, ...(mayPost ? policy.hosts : [])],
    narrowedTo: hosts?.map(hostRuleOf),
    anyPublicHost: mayPost && caps.includes('HttpAllHosts'),
    methods: ['HttpPost'],
    restrictions: policy.callbacks.hosts.some((rule) => covers(rule, target)) ? [] : policy.restrictions,
  };
  try {
    checkDestination(rules, target);
    checkRequest(rules, methodOfCallback(callback), target);
    return rules;
  } catch (error) {
    const { message, host } = jobErrorFrom(error);
    const rule = "a callback may go to the policy's callbacks.hosts, or to where its token may post";
    throw new ExecfleetError('net_denied', `${message}; ${rule}`, { host, field: 'callback.url' });
  }
}
