import { testLauncher } from './in-vitest.ts';

testLauncher('execfleet-launcher');
