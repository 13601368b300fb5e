import assert from 'node:assert/strict';
import { conforms } from '../../harness.ts';

conforms(
  'shell idioms work',
  async ({ output }) => {
    const script = `
cat <<END | sort | awk '{ printf "%s", $1 }'
b
a
END
mkfifo pipe; echo c > pipe & cat pipe
yes | head -1
printf '#!/bin/sh\\necho $0\\n' > "$(mktemp -d)/../tool"; chmod +x /tmp/tool; /tmp/tool
mkdir d; echo é > d/f; tar czf t.tgz d; rm -r d; tar xzf t.tgz; wc -m < d/f
bash -c 'diff <(echo x) - <<< x && echo same'
date -d @0 +%FT%T%Z; getent hosts localhost >/dev/null; timeout 0.1 sleep 900; echo $?`;
    assert.equal(await output(script), 'abc\ny\n/tmp/tool\n2\nsame\n1970-01-01T00:00:00UTC\n124\n');
  },
  'bash',
  'awk',
);

conforms(
  'a C program can be compiled and run',
  async ({ output }) => {
    const source = '#include <stdio.h>\\nint main(void) { printf("%%d", 6 * 7); }';
    assert.equal(await output(`printf '${source}' > a.c && cc a.c && ./a.out`), '42');
  },
  'cc',
);

conforms(
  'git works',
  async ({ output }) => {
    const commit = 'git -c user.name=job -c user.email=job@sandbox commit -qm first';
    assert.equal(
      await output(
        `git init -q a && cd a && echo x > f && git add f && ${commit} && git clone -q . ../b && git -C ../b log --format=%s`,
      ),
      'first\n',
    );
  },
  'git',
);

conforms(
  'Python works, with processes, shared memory and terminals',
  async ({ output }) => {
    const python = `
import getpass, multiprocessing, os, pty, socket, subprocess, tempfile
with multiprocessing.get_context('fork').Pool(2) as pool: print(pool.map(abs, [-1, -2]))
print(os.isatty(pty.openpty()[1]), getpass.getuser(), tempfile.gettempdir(), socket.gethostbyname(socket.gethostname()))
print(subprocess.check_output(['echo', 'é'], text=True), end='')`;
    assert.equal(await output({ python }), '[1, 2]\nTrue job /tmp 127.0.1.1\né\n');
  },
  'python3',
);

conforms(
  'Node starts under the default limits, and can spawn and serve',
  async ({ output }) => {
    const script = `const server = net.createServer((socket) => socket.end(child_process.execSync('echo 42')));
    server.listen(0, '127.0.0.1', () => net.connect(server.address().port, '127.0.0.1').on('end', () => server.close()).pipe(process.stdout));
    os.userInfo(); os.networkInterfaces();`;
    assert.equal(await output({ argv: ['node', '-e', script] }), '42\n');
  },
  'node',
);

conforms(
  'the JVM starts under the default limits, and sizes its heap to them',
  async ({ output }) => {
    const heap = /\bMaxHeapSize\s+= (\d+)/.exec(await output('java -XX:+PrintFlagsFinal -version'))?.[1];
    assert.ok(Number(heap) <= 512 * 2 ** 20, `${heap}`);
  },
  'java',
  'memory',
);
