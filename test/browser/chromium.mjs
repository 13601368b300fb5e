import { execFileSync } from 'node:child_process';
import { chromium } from 'playwright-core';

/** The one that CHROMIUM names, or else the one on the PATH. It can look up no name, and so reaches only 127.0.0.1. */
export function launchChromium() {
  const executablePath =
    process.env.CHROMIUM ?? execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim();
  return chromium.launch({
    executablePath,
    args: ['--disable-quic', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'],
  });
}
