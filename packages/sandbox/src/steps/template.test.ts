import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DEFAULT_LIMITS, type SandboxPlan } from '@execfleet/protocol';
import { expect, onTestFinished, test, vi } from 'vitest';
import { mapHost } from '../rootfs/host-map.ts';
import { builtInSystemPaths } from '../rootfs/system-paths.ts';
import { isSameTemplate, Templates } from './template.ts';

test('a template is renewed when a setting that it has copied is edited in place, and not before', () => {
  const directory = mkdtempSync(join(tmpdir(), 'template-'));
  vi.useFakeTimers({ toFake: ['Date', 'performance'] });
  onTestFinished(() => {
    vi.useRealTimers();
    rmSync(directory, { recursive: true });
  });
  const [source, [path]] = [join(directory, 'setting'), builtInSystemPaths('')];
  writeFileSync(source, 'old');
  const map = { ...mapHost({ mounts: [], hidden: [] }), systemPaths: [{ path, source }] };
  const plan = { mounts: [], limits: DEFAULT_LIMITS } as unknown as SandboxPlan;
  const templates = new Templates();
  function later() {
    vi.advanceTimersByTime(3000);
    return templates.for(plan, map, { id: 65_532 });
  }

  const first = later();
  expect(first.encoded).toContain(`copy\0${path}\0${source}\0`);
  expect(isSameTemplate(later(), first)).toBe(true);
  writeFileSync(source, 'newer');
  expect(isSameTemplate(later(), first)).toBe(false);
});
