import { statSync } from 'node:fs';
import { expect, test } from 'vitest';
import { mapHost } from '../rootfs/host-map.ts';
import { withoutHidden } from './hide-paths.ts';

test("a secret among the host's shared settings is left out or covered", () => {
  const map = mapHost({ mounts: [], hidden: ['/etc/ssl/certs/secret', '/etc/services'] });
  const shown = (path: string) => withoutHidden(['bind', path, path, 'r'], map).slice(1);
  const { dev, ino } = statSync('/etc/ssl/certs', { bigint: true });
  expect(shown('/etc/ssl/certs')).toEqual([['hide', '/etc/ssl/certs', 'secret', dev, ino]]);
  expect(withoutHidden(['bind', '/etc/services', '/etc/services', 'r'], map)).toEqual([]);
});
