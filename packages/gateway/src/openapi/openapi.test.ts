import { spawnSync } from 'node:child_process';
import { DEFAULT_LIMITS, LIMIT_NAMES } from '@execfleet/protocol';
import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import type { GatewayContext } from '../context.ts';
import { Drain } from '../http/drain.ts';
import { createApp } from '../http/server.ts';
import { addRoutes } from '../routes/add-routes.ts';

/** The gateway's routes with no Redis behind them, and their document. */
async function setUp() {
  const app = createApp('the gateway', {}, pino({ enabled: false }));
  onTestFinished(() => app.close());
  const routes: string[] = [];
  app.addHook('onRoute', ({ method, url }) => {
    for (const each of [method].flat()) if (each !== 'HEAD') routes.push(`${each} ${url.replace(/:(\w+)/g, '{$1}')}`);
  });
  await addRoutes(app, 'default', { store: {}, drain: new Drain(app) } as GatewayContext);
  const { body } = await app.inject('/openapi.json');
  return { routes, body, document: JSON.parse(body) };
}

test("every route but the console's and MCP's is in the document, with a summary and an operationId of its own", async () => {
  const { routes, document } = await setUp();
  const operations = Object.entries<object>(document.paths).flatMap(([path, { parameters: _, ...item }]) =>
    Object.entries(item).map(([method, operation]) => ({ route: `${method.toUpperCase()} ${path}`, ...operation })),
  );
  const apiRoutes = routes.filter((route) => !/^GET \/($|console\/)| \/mcp$/.test(route));
  expect(operations.map(({ route }) => route).sort()).toEqual(apiRoutes.sort());
  for (const operation of operations)
    expect(operation).toMatchObject({ operationId: expect.stringMatching(/^[a-z]\w+$/), summary: expect.any(String) });
  expect(new Set(operations.map(({ operationId }) => operationId)).size).toBe(operations.length);
});

test("a path's parameters are listed once, on the path, and a query's on its operation", async () => {
  const { paths } = (await setUp()).document;
  for (const [path, { parameters = [], ...operations }] of Object.entries(paths)) {
    const names = [...path.matchAll(/\{(\w+)\}/g)].map(([, name]) => name);
    expect(parameters, path).toMatchObject(names.map((name) => ({ name, in: 'path', required: true })));
    for (const operation of Object.values(operations))
      expect(
        operation.parameters.filter((parameter) => parameter.in !== 'query' && parameter.in !== 'header'),
        path,
      ).toEqual([]);
  }
  expect(paths['/v1/jobs/{id}'].get.parameters).toMatchObject([{ name: 'wait', in: 'query' }]);
});

test('each limit has a description, and its default if that is a constant', async () => {
  const { schemas } = (await setUp()).document.components;
  expect(schemas.Job.properties.limits).toEqual({ $ref: '#/components/schemas/JobLimits' });
  const limits = schemas.JobLimits.properties;
  for (const name of LIMIT_NAMES) {
    expect(limits[name].description, name).toMatch(name in DEFAULT_LIMITS ? /\w/ : /The default is/);
    expect(limits[name].default, name).toBe(Reflect.get(DEFAULT_LIMITS, name));
  }
});

test("Python's re compiles every pattern, without a warning", async () => {
  const patterns: string[] = [];
  JSON.parse((await setUp()).body, (key, value) => {
    if (key === 'pattern' && typeof value === 'string') patterns.push(value);
    if (key === 'patternProperties') patterns.push(...Object.keys(value));
    return value;
  });
  expect(patterns.length).toBeGreaterThan(4);
  const script = 'import json, re, sys\nfor pattern in json.load(sys.stdin): re.compile(pattern)';
  const python = spawnSync('python3', ['-W', 'error', '-c', script], {
    input: JSON.stringify(patterns),
    encoding: 'utf8',
  });
  expect(python).toMatchObject({ status: 0, stderr: '' });
});
