// Makes a Debian image, installs a package in it as root, and uses the package in the next job.
// Usage, on Debian with mmdebstrap, skopeo and umoci: node image.mjs PACKAGE 'deb URL SUITE [COMPONENT]'
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { startLocalFleet } from 'execfleet/local';

const [name, repository] = process.argv.slice(2);
if (!repository) throw new Error("usage: node image.mjs PACKAGE 'deb URL SUITE [COMPONENT]'");

// The image is made once, in this directory, from the host's own package sources.
if (!existsSync('debian')) {
  const sources = ['/etc/apt/sources.list.d/debian.sources', '/etc/apt/sources.list'].find(existsSync);
  const suite = /^VERSION_CODENAME=(.+)$/m.exec(readFileSync('/etc/os-release', 'utf8'))[1];
  execFileSync('mmdebstrap', ['--quiet', '--variant=apt', suite, 'debian.tar', sources]);
  execFileSync('umoci', ['init', '--layout', 'debian']);
  execFileSync('umoci', ['new', '--image', 'debian:latest']);
  execFileSync('umoci', ['raw', 'add-layer', '--image', 'debian:latest', 'debian.tar']);
}

const fleet = await startLocalFleet({
  policy: {
    commands: [{ name: '*', capabilities: [] }],
    images: { debian: { source: `oci:${process.cwd()}/debian:latest`, root: true } },
    hosts: [new URL(/http\S+/.exec(repository)[0]).host],
  },
});
const lasting = { image: 'debian', workspace: 'demo', persist: 'all' };

const installed = await fleet.run({
  ...lasting,
  user: 'root',
  env: { NAME: name, REPOSITORY: repository },
  shell: `find /etc/apt/sources.list.d -type f -delete
    echo "$REPOSITORY" > /etc/apt/sources.list
    apt-get update && apt-get install -y "$NAME"`,
});
console.log('installed:', installed.ok); // installed: true

const used = await fleet.run({ ...lasting, argv: [name] });
console.log(used.stdout.trim()); // Hello, world!

// The image itself has not changed.
const elsewhere = await fleet.run({ image: 'debian', argv: [name] });
console.log('without the workspace:', elsewhere.error.errno); // without the workspace: ENOENT

await fleet.close();
