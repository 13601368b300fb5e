import {
  type Capability,
  type Claims,
  type EgressRules,
  HOSTNAME,
  hostRuleOf,
  inspectsAny,
  type Job,
  PROXY_PORT,
  TRUST_FILES,
} from '@execfleet/protocol';
import type { Policy } from '../policy/policy.ts';
import { injectionsFor } from './secrets.ts';

const PROXY = `http://127.0.0.1:${PROXY_PORT}`;
const OWN_LOOPBACK = `localhost,127.0.0.1,::1,0.0.0.0,127.0.0.0/8,${HOSTNAME},127.0.1.1`;

/** Set in both lower and upper case, since curl reads only `http_proxy` and some programs only `HTTP_PROXY`. */
const PROXY_ENV = {
  http_proxy: PROXY,
  https_proxy: PROXY,
  no_proxy: OWN_LOOPBACK,
  HTTP_PROXY: PROXY,
  HTTPS_PROXY: PROXY,
  NO_PROXY: OWN_LOOPBACK,
  NODE_USE_ENV_PROXY: '1',
};

/** The first is OpenSSL's, which Python, Ruby and Go follow. The other programs have bundles or settings of their own. */
const TRUST_ENV = {
  SSL_CERT_FILE: TRUST_FILES.bundle,
  CURL_CA_BUNDLE: TRUST_FILES.bundle,
  GIT_SSL_CAINFO: TRUST_FILES.bundle,
  REQUESTS_CA_BUNDLE: TRUST_FILES.bundle,
  PIP_CERT: TRUST_FILES.bundle,
  CARGO_HTTP_CAINFO: TRUST_FILES.bundle,
  AWS_CA_BUNDLE: TRUST_FILES.bundle,
  NODE_EXTRA_CA_CERTS: TRUST_FILES.authority,
  npm_config_cafile: TRUST_FILES.bundle,
  APT_CONFIG: TRUST_FILES.aptConfig,
  SYSTEM_WGETRC: TRUST_FILES.wgetConfig,
};

/** The variables that lead programs to the proxy, and make them trust it. */
export function egressEnv(rules: EgressRules): Record<string, string> {
  return inspectsAny(rules) ? { ...PROXY_ENV, ...TRUST_ENV } : PROXY_ENV;
}

/** Java has one variable for all its options, so a job's or an image's own must be kept. They come last, and so win. */
export function withJavaTrust(env: Record<string, string>, rules: EgressRules | undefined): Record<string, string> {
  const option = `-Djavax.net.ssl.trustStore=${TRUST_FILES.javaStore}`;
  const { JAVA_TOOL_OPTIONS: own = '' } = env;
  if (!rules || !inspectsAny(rules) || own.includes(option)) return env;
  return { ...env, JAVA_TOOL_OPTIONS: `${option} ${own}`.trim() };
}

export function egressRulesFor({ caps, hosts }: Claims, policy: Policy, secrets: Job['secrets']): EgressRules {
  return {
    listed: policy.hosts,
    narrowedTo: hosts?.map(hostRuleOf),
    anyPublicHost: caps.includes('HttpAllHosts'),
    methods: caps.filter((capability) => capability === 'HttpGet' || capability === 'HttpPost'),
    inspected: policy.inspectTls,
    restrictions: policy.restrictions,
    injections: injectionsFor(secrets, policy),
  };
}

export function egressCapabilities({ caps }: Claims): Capability[] {
  return caps.filter((capability) => capability.startsWith('Http'));
}
