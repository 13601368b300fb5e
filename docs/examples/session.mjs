// An agent's work in a session: a dev server, an edit that it serves, and a REPL that another process takes over.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { connect } from 'execfleet';
import { startLocalFleet } from 'execfleet/local';

/** Reads a job's output until it matches. */
async function until(job, pattern) {
  let text = '';
  for await (const chunk of job.output()) {
    text += chunk.text;
    if (pattern.test(text)) return pattern.exec(text)[0];
  }
  throw new Error(`the job ended without printing ${pattern}`);
}

async function work() {
  const fleet = await startLocalFleet();
  const session = await fleet.openSession();

  await session.write('index.html', 'Hello');
  const server = await session.spawn({ argv: ['python3', '-u', '-m', 'http.server', '8000'] });
  await until(server, /Serving HTTP/);
  console.log(await (await session.fetch(8000, '/')).text()); // Hello

  await session.run({ shell: "sed -i 's/$/, world/' index.html" });
  console.log(await (await session.fetch(8000, '/')).text()); // Hello, world

  const repl = await session.spawn({ argv: ['python3', '-q'], pty: { cols: 80, rows: 24 } });
  await repl.write('answer = 6 * 7\n');
  const env = { ...process.env, EXECFLEET_DIR: fleet.dir };
  const other = await promisify(execFile)(process.execPath, [process.argv[1], session.id], { env });
  console.log(other.stdout.trim()); // the answer is 42

  console.log((await session.close()).endedBy); // close
  await fleet.close();
}

// The other process is given only the session's id.
async function attach(id) {
  const client = await connect();
  const { terminals } = await client.session(id).status();
  const repl = client.job(terminals[0]);
  await repl.write('print("the answer is", answer)\n');
  console.log(await until(repl, /the answer is \d\d/));
  await client.close();
}

await (process.argv[2] ? attach(process.argv[2]) : work());
