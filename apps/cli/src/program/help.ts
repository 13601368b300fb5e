/** What follows each command's list of flags. */
export const HELP = {
  program: `
Try:
  execfleet run -- /bin/echo hello     one job, on a temporary fleet
  execfleet dev                        a fleet that other commands in this directory then use
  execfleet doctor                     whether this host can sandbox, and if not, why

Settings come from flags, then EXECFLEET_* variables (--redis-url is EXECFLEET_REDIS_URL), then the
file "env" in the state directory. Data goes to stdout and messages to stderr.`,

  run: `
With no fleet configured, a temporary one is started, and --policy and --toolchain apply to that one.
Ctrl-C cancels the job. Piped stdin is read to its end first. Output is passed on as it comes; with
--output, --keep or --json, what the result keeps is printed at the end instead.

With -it the keyboard is the job's, Ctrl-C included, as in ssh. Enter and then ~. cancels the job.

Exits with the command's own code, or: 124 out of time, 125 a fault of the fleet or of this command
line, 126 denied or not executable, 127 no such program, 128+N signal N (137 out of memory or disk).

Examples:
  execfleet run -- git --version
  execfleet run --timeout 5s --memory 64m --shell -- 'seq 1000 | sort -r | head -3'
  execfleet run -it -- bash
  execfleet run --image docker://debian:12 --user root -- id
  execfleet run --file src --collect 'out/**' --shell -- 'mkdir out && cc -o out/app src/*.c'`,

  grade: `
Prints a verdict for each case, and then that of the submission. A checker or an interactor gets the
arguments "input output answer", and accepts by exiting with 0. By default a case has 2s of CPU time
and 256m of memory.

Exits with 0 if the submission is accepted, 1 if it is not, and 125 for a fault of the judge or the fleet.

Examples:
  execfleet grade solution.cpp tests --cpu-time 1s
  execfleet grade solution.py tests --checker check.cpp --judge-file testlib.h`,

  languages: `
With no fleet configured, it lists those of this host. "execfleet doctor" says why one is missing.

Example:
  execfleet languages --toolchain "$(rustc --print sysroot)"`,

  batch: `
Prints one JSON result for each job. A line that is refused gives a "denied" result and stops nothing.
Exits 0 when every job has a result, whatever the outcomes. With no fleet configured, a temporary one
is started, and --policy applies to that one. Ctrl-C cancels the jobs in hand, and prints their results.
A summary by outcome goes to stderr.

With --out, a batch that was interrupted, or whose token expired, goes on when it is run again, and no
job runs twice. Ctrl-C then leaves the jobs in hand to run. FILE.journal is kept beside the results.

Example:
  echo '{"argv": ["/bin/echo", "hi"], "limits": {"timeoutMs": 5000}}' | execfleet batch -`,

  open: `
It needs a fleet that lasts, such as that of \`execfleet dev\`. It waits until a worker has room.

Example:
  id=$(execfleet session open --lifetime 2h)
  execfleet run --session "$id" --shell -- 'python3 -m http.server 8000 >/dev/null 2>&1 &'`,

  sessions: `
Each line has the id, the state, the end of its lifetime, its jobs, and any image and workspace.`,

  attach: `
Goes back to the session's terminal if it has just one, and else starts a shell. Enter and then ~.
leaves the terminal running. Exits as the shell does, or with 0 after leaving.`,

  forward: `
Prints the local address, and runs until Ctrl-C. HTTP, WebSockets and any other TCP protocol work.

Example:
  execfleet session forward "$id" 8000`,

  extend: `
The policy's sessions.max_lifetime counts from the opening, and cannot be passed.`,

  close: `
A session that has ended already is no error.`,

  pull: `
Run it as the worker's user, with the worker's settings. Progress goes to stderr, and each image's
digest to stdout. A tag is looked up again, and running workers change to the image that it gives.

Example:
  execfleet image pull debian`,

  prune: `
Prints the digest of each image that it removes. A worker pulls an image again when a job needs it.`,

  check: `
Prints {"allowed", "error"} for each job, checking paths against this host's files. Needs no Redis.
Exits 0 when every job has an answer.

Example:
  echo '{"shell": "make"}' | execfleet check --policy policy.yaml -`,

  submit: `
Prints an id for each job that is accepted. A refused one is named on stderr, the rest go on, and the
exit code is 1.

Example:
  id=$(echo '{"python": "print(6 * 7)"}' | execfleet submit -) && execfleet result --wait "$id"`,

  result: `
Exits 0 when it prints a result, whatever the outcome; 3 if the job has not ended; 1 if there is no such job.`,

  logs: `
Its stdout goes to stdout, and its stderr to stderr. Exits 0 whatever the job's outcome.

Example:
  execfleet logs --follow --json --after 41 "$id"`,

  list: `
A path is followed by / for a directory, * if it is executable, @ for a link, and | for anything else.`,

  read: `
Exits 1 with the code not_found, is_directory, unreadable or too_large.`,

  write: `
Example:
  echo 'print(42)' | execfleet workspace write task-17 src/answer.py`,

  upload: `
Files that are there already are overwritten. FIFOs and devices are left out, and named on stderr.
Without a blob store links are left out too, and the limits are 64 MiB and 10,000 entries.

Example:
  execfleet workspace upload task-17 . && execfleet run --workspace task-17 -- git status`,

  download: `
Local files are overwritten. FIFOs and devices are left out, and named on stderr, as links are
without a blob store.`,

  snapshot: `
It takes its turn after the workspace's earlier jobs, and lasts until \`execfleet blob delete\`.

Example:
  id=$(execfleet workspace snapshot task-17) && execfleet workspace restore task-17b "$id"`,

  restore: `
All that the workspace holds now is replaced. If the restore fails, nothing is.`,

  snapshots: `
Shows when each was taken, its id, its size and its workspace, oldest first.`,

  put: `
Prints {"blob":"sha256:…"} or {"tree":"sha256:…"}, which can be a file of a job as it is. Only what
the store lacks is sent. Progress goes to stderr.

Example:
  execfleet run --tree "tests=$(execfleet blob put tests)" -- ls tests`,

  get: `
The bytes are checked against their digest. A tree's files overwrite local ones, and none is removed.`,

  usage: `
The policy's blobs.quota sets the quota.`,

  drain: `
The worker stores each workspace, and its next job brings it back on another node. The worker goes on
with jobs that have no workspace, and takes new workspaces again only after a restart.
Exits 0 when none is left on the node, which can then be removed. Through a gateway it takes an operator.

Example:
  execfleet worker drain --dir /etc/execfleet/worker --data-dir /var/lib/execfleet-worker`,

  delete: `
It takes its turn after the workspace's earlier jobs. The name can then be used again.`,

  cancel: `
A running job gets SIGTERM, and SIGKILL half a second later; what it had printed is kept. A job that
had ended already keeps its result. Exits 0 when every job has ended, and 1 if one is not found.

With --tag, the jobs are cancelled in one step, so none of the waiting ones starts. It prints how many
were unfinished, and does not wait for the running ones to end.`,

  jobs: `
Newest first. A job is listed until its retention ends.

Example:
  execfleet submit --tag batch:b1 jobs.jsonl && execfleet jobs --tag batch:b1 --count`,

  secret: `
Give it to a Standard Webhooks library in the receiver. A secret that is replaced signs too, for a day.`,

  status: `
Jobs wait for as long as no worker is listed.`,

  doctor: `
It runs real sandboxes as this user, so run it as the worker will be run. It changes nothing.
Exits 1 if a check has failed, and 0 if there are only warnings.`,

  init: `
Writes DIR/worker, DIR/gateway and DIR/notary, each of which is the --dir of that process, and
DIR/redis/users.acl with a random password for each. DIR itself keeps the key that issues tokens,
and DIR/blobs is a blob store for the processes on this host.
Prints the files that it wrote. Run again, it adds what is missing and renews the Redis users' rules.

Example:
  execfleet init --dir fleet --redis-url redis://queue.internal`,

  mcp: `
Its tools are run_command, run_python, read_file, write_file, edit_file, list_files, read_output and
stop_command. With no fleet configured, a local one is started under ~/.local/state/execfleet/mcp, and
--policy applies to that one.

Example, in a client's settings:
  { "mcpServers": { "execfleet": { "command": "execfleet", "args": ["mcp"] } } }`,

  dev: `
Starts a private Redis, a worker, a notary and a gateway, with keys and a token, and prints a link to the
console. It writes DIR/env once it is ready, and removes it on exit. Jobs, results and the audit trail last in DIR.
Without --policy, any program may run. --concurrency 0 starts no worker.
SIGHUP reloads the policy and the keys.

Example:
  execfleet dev &
  execfleet worker        # a second worker joins, from DIR/env alone`,

  worker: `
It proves its isolation with a real sandbox, and refuses to start with less. SIGTERM lets running jobs
finish, for as long as --drain; a second signal ends them at once. SIGHUP reloads the policy and the keys.

Example:
  execfleet worker --redis-url redis://localhost --policy policy.yaml --public-keys issuer.pub`,

  gateway: `
Serves the console at /, the native API under /v1, the executor API at /execute, and with --tools the two
tools at /tools/call. /openapi.json describes them. SIGHUP reloads the policy and the keys.

Example:
  curl -H "Authorization: Bearer $EXECFLEET_TOKEN" -d '{"argv": ["uname"]}' http://127.0.0.1:8003/v1/run`,

  notary: `
Signs a checkpoint over new events within a second, moves them to its archive, and trims Redis. Run one
for each namespace, and keep its directory safe. Verifiers need the file notary.pub from there.

Example:
  execfleet notary --redis-url redis://localhost --public-keys issuer.pub --notary-dir /var/lib/notary`,

  witness: `
Speaks the C2SP tlog-witness protocol, and needs no Redis and no token. Run it where the fleet's operator
has no access. SIGHUP reads the list of logs again.

Example:
  execfleet witness init witness.example/w1     # give what it prints to the notary, and to verifiers
  echo "$LOG_KEY" >> .execfleet/witness/logs    # from \`execfleet audit verifier-key\` on the notary's host
  execfleet witness --host 0.0.0.0`,

  'witness init': `
An existing key is never replaced: with the same name, this prints the same verifier key again.`,

  'verifier-key': `
A witness cosigns this log once this line is in its list of logs.`,

  create: `
Prints the two paths. The .key file signs, and the .pub file is for whoever verifies.
An existing key is never replaced.`,

  issue: `
Capabilities: ShellExecute (shell jobs), PythonExec (python jobs), FilesystemRead (the policy's mounts,
workspaces and collect), FilesystemWrite and FilesystemDelete (/workspace, files and rw mounts), HttpGet
and HttpPost (the policy's hosts), HttpAllHosts (any public host), DockerAccess (the policy's socket), and
ShellRead and ShellWrite (the policy's commands that ask for them). None is granted by default.
The default fs grants are read on the system directories, and write on /workspace and /tmp.

Example:
  execfleet token issue --sub grader --cap PythonExec --ttl 8h --memory 256m`,

  revoke: `
Its waiting jobs are denied, and its running ones stopped. This cannot be undone. A token's id is its
jti claim, which is the tokenId in results and audit events.

Example:
  echo "$LEAKED_TOKEN" | execfleet token revoke -`,

  tail: `
Example:
  execfleet audit tail -n 50 --no-follow`,

  export: `
Example:
  execfleet audit export --since 2h --kind tool.call.denied --text`,

  checkpoint: `
Keep one where the fleet's operator cannot reach it: every later log must be consistent with it.`,

  receipt: `
With --format in-toto, it verifies the receipt and the job's result, and signs a statement about the job's
output files. That signature is yours, and not the notary's or the worker's.

Examples:
  execfleet audit receipt "$id" > receipt.json && execfleet audit verify --receipt receipt.json
  execfleet audit receipt --witnesses witnesses.txt --witness-quorum 2 "$id" > receipt.json
  execfleet audit receipt --format in-toto "$id" > attestation.json`,

  verify: `
Exits 0 if all is as it was signed, and 1 if not. A file, a receipt or a result needs no fleet.

Examples:
  execfleet audit verify --earlier last-week.checkpoint
  execfleet audit verify --notary-public-key notary.pub --checkpoint log.checkpoint log.jsonl
  execfleet audit verify --notary-public-key notary.pub --receipt receipt.json --result result.json
  execfleet audit verify --witnesses witnesses.txt --witness-quorum 2 --receipt receipt.json`,

  'accept-break': `
Run it on the notary's host, once you know why Redis lost or changed events. The break stays in the log
for good, and \`audit verify\` reports it.`,
};

// For commands whose name another has too.

export const BLOB_HELP = {
  delete: `
One that a job, a tree or a workspace still needs goes once that no longer does.`,
};

export const IMAGE_HELP = {
  list: `
Shows each image's name in the policy, digest, size on the disk, last use and source.`,
};

export const USAGE_HELP = `
Through a gateway, a token with no role sees only its own subject.`;

export const CALLBACK_HELP = {
  status: `
"execfleet audit tail --kind callback.failed" lists the callbacks that were given up on.`,
};
