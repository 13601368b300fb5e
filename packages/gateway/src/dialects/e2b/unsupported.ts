// The parts of E2B that execfleet does not have. Each says what to do instead.
import { unsupported } from '@execfleet/dialects/e2b';
import type { FastifyInstance } from 'fastify';
import { onControlError } from './requests.ts';

const UNSUPPORTED: [paths: string[], what: string, advice: string][] = [
  [
    ['/templates', '/templates/*', '/v2/templates', '/v2/templates/*', '/v3/templates'],
    'building or tagging templates',
    "build an OCI image and list it in the policy's images, or set a sandbox up and take a snapshot with a name",
  ],
  [['/volumes', '/volumes/*'], 'volumes', "the operator can add a directory to the policy's mounts"],
  [['/secrets', '/secrets/*'], "E2B's secrets", "the policy's secrets can inject a credential into requests"],
  [['/sandboxes/metrics', '/sandboxes/:id/metrics'], "a sandbox's metrics", "each job's result has what it used"],
  [['/sandboxes/:id/logs', '/v2/sandboxes/:id/logs'], "a sandbox's logs", 'the audit trail has every command'],
];

export function addUnsupportedRoutes(app: FastifyInstance): void {
  for (const [paths, what, advice] of UNSUPPORTED)
    for (const path of paths) app.all(path, () => Promise.reject(unsupported(what, advice)));
}

/** Such a URL names no sandbox, since E2B has a host for each. */
export function refuseSignedUrls(root: FastifyInstance): void {
  root.all('/files', { schema: { hide: true }, errorHandler: onControlError }, () =>
    Promise.reject(unsupported('uploadUrl and downloadUrl', 'use files.write and files.read')),
  );
}
