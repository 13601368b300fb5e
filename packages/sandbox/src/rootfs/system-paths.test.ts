import { mkdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { temporaryDirectory } from '../../../../test/support/host/temporary.ts';
import { builtInSystemPaths } from './system-paths.ts';

test("other distributions' settings are shared, and the credentials beside them are not", () => {
  const shared = [
    ...['/etc/pki/tls/cert.pem', '/etc/pki/java', '/etc/pki/ca-trust/extracted', '/etc/java', '/etc/php.d'],
    ...['/etc/java21-openjdk', '/etc/java-openjdk', '/etc/java-17-openjdk', '/etc/ca-certificates/extracted'],
    ...['/etc/ssl/ca-bundle.pem', '/var/lib/ca-certificates', '/etc/ld-musl-aarch64.path', '/etc/fpc-3.2.2.cfg'],
    ...['/etc/php/8.2/cli', '/etc/php/php.ini', '/etc/php83/conf.d', '/etc/R/Renviron'],
  ];
  const credentials = [
    ...[
      '/etc/php/8.2/fpm',
      '/etc/php/php-fpm.d',
      '/etc/php83/php-fpm.d',
      '/etc/R/Renviron.site',
      '/etc/R/Rprofile.site',
    ],
    ...['/etc/pki/tls/private', '/etc/pki/entitlement', '/etc/ssl/private', '/etc/maven/settings.xml', '/etc/npmrc'],
    ...['/etc/chromium/policies', '/etc/chromium.d/apikeys', '/etc/python3.secrets', '/etc/phpmyadmin', '/var/lib/php'],
  ];
  const root = temporaryDirectory();
  for (const path of [...shared, ...credentials]) mkdirSync(root + path, { recursive: true });
  expect(builtInSystemPaths(root).sort()).toEqual(shared.sort());
});
