// For a harness whose jobs are all in a Debian image. The packages are made by a job, and served on loopback.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { conforms, type Harness, type RunOptions } from '../../harness.ts';

const MAKE_PACKAGES = `set -e
for name in plain with-user; do
  mkdir -p $name/DEBIAN $name/usr/bin $name/usr/share/doc/$name
  printf 'Package: %s\\nVersion: 1\\nArchitecture: all\\nMaintainer: -\\nDescription: a test\\n' $name > $name/DEBIAN/control
  printf '#!/bin/sh\\necho from apt\\n' > $name/usr/bin/$name && chmod +x $name/usr/bin/$name
done
printf '#!/bin/sh\\nset -e\\nuseradd -m served\\ninstall -d -o served -m 700 /var/lib/served\\n' > with-user/DEBIAN/postinst
chmod +x with-user/DEBIAN/postinst
mkdir out && for name in plain with-user; do
  dpkg-deb --root-owner-group -b $name out/$name.deb > /dev/null
  cat $name/DEBIAN/control
  printf 'Filename: ./%s.deb\\nSize: %s\\nSHA256: %s\\n\\n' $name $(wc -c < out/$name.deb) $(sha256sum out/$name.deb | cut -c-64)
done > out/Packages
mkdir -p wheel/kit-1.dist-info package && echo 'print("from pip")' > wheel/kit.py && : > wheel/kit-1.dist-info/RECORD
printf 'Metadata-Version: 2.1\\nName: kit\\nVersion: 1\\n' > wheel/kit-1.dist-info/METADATA
printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n' > wheel/kit-1.dist-info/WHEEL
(cd wheel && python3 -m zipfile -c ../out/kit-1-py3-none-any.whl *)
echo '{ "name": "kit", "version": "1.0.0", "bin": "kit" }' > package/package.json
printf '#!/bin/sh\\necho from npm\\n' > package/kit && tar czf out/kit.tgz package`;

async function withRepository(
  { run, newWorkspace }: Harness,
  use: (url: string, options: RunOptions) => Promise<void>,
) {
  const { contents, stderr } = await run({ shell: MAKE_PACKAGES, collect: ['out/*'] });
  assert.equal(Object.keys(contents).length, 5, stderr.text);
  const server = createServer(({ url = '' }, response) => {
    const body = contents[`out/${url.split('/').at(-1)}`];
    response.writeHead(body ? 200 : 404, { 'content-length': body?.length ?? 0 }).end(body);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  await use(`http://${host}`, { policy: { hosts: [host] }, workspace: newWorkspace() }).finally(() =>
    server.close().closeAllConnections(),
  );
}

const aptFrom = (url: string, options = '') =>
  `rm -f /etc/apt/sources.list.d/*; echo 'deb [trusted=yes] ${url} ./' > /etc/apt/sources.list; apt-get ${options} update >&2; apt-get ${options} install -y`;
const pipFrom = (url: string) =>
  `pip install --break-system-packages --no-index --disable-pip-version-check ${url}/kit-1-py3-none-any.whl >&2`;

conforms(
  'root installs with apt-get, pip and npm, for one job or for the later jobs of its workspace',
  (harness) =>
    withRepository(harness, async (url, options) => {
      const isAlone = harness.sandbox.root?.whySingleUser !== undefined;
      const [name, aptOptions] = isAlone ? ['plain', '-o APT::Sandbox::User=root'] : ['with-user', ''];
      const install = `set -e; ${aptFrom(url, aptOptions)} ${name} >&2; ${pipFrom(url)}; npm i -g --no-audit --no-update-notifier ${url}/kit.tgz >&2`;
      const use = `${name}; python3 -m kit; kit`;
      const printed = 'from apt\nfrom pip\nfrom npm\n';
      assert.equal(
        await harness.output({ shell: `${install}; ${use}`, user: 'root' }, { policy: options.policy }),
        printed,
      );
      await harness.output({ shell: install, user: 'root', persist: 'all' }, options);
      assert.equal(await harness.output({ shell: use, persist: 'all' }, options), printed);
      if (isAlone) return;
      const shell = 'touch f; chown served f; su - served -c "id -un; stat -c %U /var/lib/served /workspace/f"';
      assert.equal(await harness.output({ shell, user: 'root', persist: 'all' }, options), 'served\nserved\nserved\n');
    }),
  'debian',
);

conforms(
  'a package that pip installs without root is there for the next job with persist: "all"',
  (harness) =>
    withRepository(harness, async (url, options) => {
      await harness.output({ shell: pipFrom(url), persist: 'all' }, options);
      assert.equal(await harness.output({ python: 'import kit', persist: 'all' }, options), 'from pip\n');
    }),
  'debian',
);
