import { testLauncher } from './in-vitest.ts';

// A sanitizer's finding ends the launcher, which fails the job and so the case.
testLauncher('execfleet-launcher-sanitized');
