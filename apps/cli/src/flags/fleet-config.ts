import { existsSync } from 'node:fs';
import type { ListenOptions } from '@execfleet/gateway';
import { type ImageCache, openImageCache } from '@execfleet/images';
import { loadPolicy, loadPublicKeys, type Policy, type Trust } from '@execfleet/policy';
import { ExecfleetError } from '@execfleet/protocol';
import type { BackEnd, Sandbox } from '@execfleet/sandbox';
import { imageDirectory, keyDirectory, type Settings, usersImageDirectory } from '@execfleet/sdk/settings';

export function configuredPolicy(settings: Settings): Policy {
  if (settings.policy !== undefined) return loadPolicy(settings.policy, settings);
  throw new ExecfleetError(
    'invalid_args',
    'there is no policy, and nothing runs without one; name it with --policy or EXECFLEET_POLICY',
  );
}

export function configuredTrust({ publicKeys, verifierUrl, dir }: Settings): Trust {
  const needsNoKeys = verifierUrl !== undefined && publicKeys === keyDirectory(dir) && !existsSync(publicKeys);
  return { publicKeys: needsNoKeys ? [] : loadPublicKeys(publicKeys), verifierUrl };
}

export function configuredBackEnd({
  sandboxType: type,
  sandboxImage: image,
  sandboxEngine: engine,
  sandboxRuntime: runtime,
}: Settings): BackEnd {
  if (type === 'docker' || (image ?? engine ?? runtime) === undefined) return { type, image, engine, runtime };
  // Refuse instead of ignoring these settings, or an operator who asked for gVisor would silently get less isolation.
  if (type === undefined)
    throw new ExecfleetError('invalid_args', "a sandbox's image, engine and runtime need --sandbox-type docker");
  return { type };
}

/** With no fleet configured, it is the cache that temporary fleets share. */
export function configuredImageCache(settings: Settings, sandbox: Sandbox): ImageCache {
  const hasFleet =
    (settings.imageDir ?? settings.dataDir ?? settings.redisUrl) !== undefined || existsSync(settings.dir);
  return openImageCache(sandbox, hasFleet ? imageDirectory(settings) : usersImageDirectory(), settings.imageCache);
}

export function configuredListening(settings: Settings): ListenOptions {
  const { host, port, tlsCert, tlsKey, allowPlainHttp, allowedHosts, tools } = settings;
  return {
    ...{ host, port, tlsCert, tlsKey, allowPlainHttp, allowedHosts, tools },
    ...{ dialects: settings.dialect, e2bDomain: settings.e2bDomain, e2bPort: settings.e2bPort },
    executeTimeoutMs: settings.executeTimeout,
    keepAliveMs: settings.keepAlive,
    clientTimeoutMs: settings.clientTimeout,
    proxyTimeoutMs: settings.proxyTimeout,
  };
}
