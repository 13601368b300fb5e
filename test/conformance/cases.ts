import './cases/outcomes.ts';
import './cases/limits.ts';
import './cases/output.ts';
import './cases/command.ts';
import './cases/filesystem.ts';
import './cases/transfers.ts';
import './cases/workspaces.ts';
import './cases/limits-hit.ts';
import './cases/confinement.ts';
import './cases/listeners.ts';
import './cases/containers.ts';
import './cases/lifetime.ts';
import './cases/template-reuse.ts';
import './cases/toolchains.ts';
import './cases/images.ts';
import './cases/root-inside.ts';
import './cases/package-managers.ts';

export { CASES, openHarness, SETTINGS } from './harness.ts';
