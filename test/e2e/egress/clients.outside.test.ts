// Real clients, with nothing in the job for the proxy's sake, on the host's /usr and in the image of `npm run test:images`.
import { execFileSync, spawn } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { resolve } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { egressFleet, OTHER_SITE, SITE, sitesCertificate } from '../../support/fleet/egress.ts';
import { temporaryDirectory } from '../../support/host/temporary.ts';
import { listening } from '../../support/servers/servers.ts';
import { mockUpstreamProxy } from '../../support/servers/upstream-proxy.ts';
import { echoWebSockets } from '../../support/servers/websocket.ts';

const PREPARE = `
  git init -q repo.git && cd repo.git && git -c user.name=t -c user.email=t@t commit -q --allow-empty -m cloned && cd ..
  mkdir package && echo '{"name": "pkg", "version": "1.0.0"}' > package/package.json && tar czf pkg.tgz package
  mkdir pkg-1.0.dist-info && cd pkg-1.0.dist-info && touch RECORD && echo 'Wheel-Version: 1.0' > WHEEL
  printf 'Metadata-Version: 2.1\\nName: pkg\\nVersion: 1.0\\n' > METADATA && cd ..
  python3 -m zipfile -c pkg-1.0-py3-none-any.whl pkg-1.0.dist-info
  printf 'Package: pkg\\nVersion: 1.0\\nArchitecture: all\\n' > Packages`;

const FILES = {
  'sources.list': `deb [trusted=yes] https://${SITE}/apt ./\n`,
  'fetch.go': `package main
    import ("io"; "net/http"; "os")
    func main() { r, err := http.Get("https://${SITE}/go"); if err != nil { panic(err) }; io.Copy(os.Stdout, r.Body) }`,
  'Fetch.java': `import java.net.URI; import java.net.http.*; import java.util.concurrent.*;
    class Fetch { public static void main(String[] args) throws Exception {
      System.out.write(new java.net.URL("https://" + args[0] + "/java").openStream().readAllBytes());
      var client = HttpClient.newHttpClient();
      System.out.print(client.send(HttpRequest.newBuilder(URI.create("https://" + args[0] + "/java-client")).build(), HttpResponse.BodyHandlers.ofString()).body());
    } }`,
  'aio.py': `import aiohttp, asyncio, sys
async def main():
    async with aiohttp.ClientSession() as session:
        if sys.argv[1:]:
            async with session.ws_connect('wss://${SITE}') as ws:
                await ws.send_str('echo')
                print(await ws.receive_str(), await ws.receive_str())
        else: print(await (await session.get('https://${SITE}/aiohttp')).text(), end='')
asyncio.run(main())`,
};

const APT =
  '-o Dir::Etc::SourceList=$PWD/sources.list -o Dir::Etc::SourceParts=- -o Dir::State::Lists=/tmp -o Dir::Cache=/tmp';

/** Each prints its own name. */
const CLIENTS = {
  curl: `curl -sS https://${SITE}/curl`,
  wget: `wget -qO- https://${SITE}/wget`,
  cloned: `git clone -q https://${SITE}/repo.git && git -C repo log --format=%s`,
  npm: `npm install --fetch-retries 0 >&2 --registry https://${SITE}/npm pkg && test -d node_modules/pkg && echo npm`,
  pip: `python3 -m pip download -q --index-url https://${SITE}/pip pkg && test -f pkg-1.0-py3-none-any.whl && echo pip`,
  urllib: `python3 -c 'import urllib.request as u; print(u.urlopen("https://${SITE}/urllib").read().decode(), end="")'`,
  requests: `python3 -c 'import requests; print(requests.get("https://${SITE}/requests").text, end="")'`,
  aiohttp: 'python3 aio.py',
  node: `node -e 'fetch("https://${SITE}/node").then((r) => r.text()).then((text) => process.stdout.write(text))'`,
  go: './fetch',
  'java\njava-client': `java Fetch ${SITE}`,
};

async function registries(tls: { cert: string; key: string }) {
  const root = temporaryDirectory();
  execFileSync('sh', ['-ec', PREPARE], { cwd: root });
  const dist = { tarball: `https://${SITE}/pkg.tgz` };
  const pages = {
    '/npm/pkg': [
      'application/json',
      JSON.stringify({ name: 'pkg', versions: { '1.0.0': { version: '1.0.0', dist } } }),
    ],
    '/pip/pkg/': ['text/html', '<!DOCTYPE html><a href="/pkg-1.0-py3-none-any.whl">pkg</a>'],
  };
  const posts: string[] = [];
  const server = createServer(
    { cert: readFileSync(tls.cert), key: readFileSync(tls.key) },
    async (request, response) => {
      const { pathname, search } = new URL(request.url, 'https://a');
      if (request.method !== 'GET') posts.push(pathname);
      if (pathname.startsWith('/repo.git/')) {
        const cgi = {
          ...{ GIT_PROJECT_ROOT: root, GIT_HTTP_EXPORT_ALL: '1', PATH_INFO: pathname, QUERY_STRING: search.slice(1) },
          ...{ REQUEST_METHOD: request.method, CONTENT_TYPE: request.headers['content-type'], REMOTE_USER: 't' },
          GIT_PROTOCOL: request.headers['git-protocol'],
        };
        const git = spawn('git', ['http-backend'], { env: { PATH: process.env.PATH, ...cgi } });
        request.pipe(git.stdin.on('error', () => {}));
        const output = await buffer(git.stdout);
        response.setHeader('content-type', /Content-Type: (.*)/.exec(String(output))?.[1] ?? 'text/plain');
        response.end(output.subarray(output.indexOf('\r\n\r\n') + 4));
      } else if (pages[pathname])
        response.writeHead(200, { 'content-type': pages[pathname][0] }).end(pages[pathname][1]);
      else if (/\.(tgz|whl)$|Packages$/.test(pathname))
        response.end(readFileSync(`${root}/${pathname.replace(/.*\//, '')}`));
      else if (pathname.lastIndexOf('/') > 0) response.writeHead(404).end();
      else response.end(`${pathname.slice(1)}\n`);
    },
  );
  echoWebSockets(server);
  return { port: await listening(server), posts };
}

const IMAGES = { debian: { source: `oci:${resolve('.cache/images/debian')}:latest`, root: true } };

/** Go and Java are compiled on the host, which keeps their compilers out of the image. */
function programs() {
  const cwd = temporaryDirectory();
  for (const [name, text] of Object.entries(FILES)) writeFileSync(`${cwd}/${name}`, text);
  const env = { PATH: '/usr/bin', HOME: cwd, CGO_ENABLED: '0' };
  execFileSync('sh', ['-ec', 'go build fetch.go && javac Fetch.java'], { cwd, env });
  const names = ['sources.list', 'aio.py', 'fetch', 'Fetch.class'];
  return Object.fromEntries(names.map((name) => [name, { data: readFileSync(`${cwd}/${name}`), executable: true }]));
}

test("each client trusts the worker, and reads with HttpGet alone, on the host's /usr and in an image", {
  timeout: 400_000,
}, async () => {
  const [tls, files, imageDirectory] = [sitesCertificate(), programs(), temporaryDirectory()];
  const site = await registries(tls);
  // Only a proxy can lead port 443 to a server that a test has started.
  const flags = ['--upstream-proxy', (await mockUpstreamProxy({ 443: site.port })).url, '--image-dir', imageDirectory];

  for (const [inspected, place] of [
    [true, {}],
    [[SITE], { image: 'debian' }],
    [true, { image: 'debian', user: 'root' }],
  ]) {
    const policy = {
      hosts: [SITE, OTHER_SITE],
      inspect_tls: inspected,
      images: place.image && IMAGES,
      defaults: { timeoutMs: '4m' },
    };
    const fleet = await egressFleet(tls, policy, { flags });
    const both = { token: await fleet.tokenWith('HttpGet', 'HttpPost') };
    async function printed(shell: string, options = fleet.getOnly, more = {}) {
      const { ok, stdout, stderr, error } = await fleet.run({ shell, files, ...place, ...more }, options);
      expect(ok, JSON.stringify({ place, stdout, stderr, error })).toBe(true);
      return stdout;
    }

    expect(await printed(Object.values(CLIENTS).join(' && '))).toBe(`${Object.keys(CLIENTS).join('\n')}\n`);
    expect(await printed(`${CLIENTS.cloned} && ! git -C repo push origin HEAD:refs/heads/other 2>&1`)).toContain('403');
    expect(new Set(site.posts)).toEqual(new Set(['/repo.git/git-upload-pack']));
    expect(await printed('python3 aio.py websocket', both)).toBe('hello echo\n');
    if (place.image) {
      const apt = `mkdir /tmp/partial && apt-get -qq ${APT} update && apt-cache ${APT} show pkg`;
      expect(await printed(apt)).toContain('Version: 1.0');
    }
    // Where it is not inspected, this host shows its own certificate, which the job must still be able to check.
    const other = `curl -sS https://${OTHER_SITE}/curl && java Fetch ${OTHER_SITE} 2>&1`;
    expect(await printed(other, both, { env: { JAVA_TOOL_OPTIONS: '-Xmx64m' } })).toMatch(
      /^curl\n.* -Xmx64m\njava\njava-client\n$/,
    );
    fleet.worker.subprocess.kill();
    await fleet.worker.subprocess;
  }
});
