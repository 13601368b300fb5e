import { execa } from 'execa';
import { expect, test } from 'vitest';
import { commandLine } from '../../support/fleet/cli.ts';
import { fleetOnHost } from '../../support/fleet/fleet.ts';
import { mockSite } from '../../support/servers/servers.ts';

const [INTERNAL, SERVER, CLIENT, PRODUCER, CONSUMER] = [1, 2, 3, 4, 5];

const valuesOf = (attributes = []) =>
  Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]));

async function mockCollector() {
  const bodies: string[] = [];
  const site = await mockSite((_, response, body) => {
    bodies.push(body);
    response.end();
  });
  const spans = () =>
    bodies
      .flatMap((body) => JSON.parse(body).resourceSpans)
      .flatMap(({ resource, scopeSpans }) =>
        scopeSpans
          .flatMap((scope) => scope.spans)
          .map((span) => ({
            ...span,
            attributes: valuesOf(span.attributes),
            service: valuesOf(resource.attributes)['service.name'],
          })),
      );
  const endpoint = { OTEL_EXPORTER_OTLP_ENDPOINT: site.url };
  return { ...site, bodies, spans, endpoint, env: { ...endpoint, OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json' } };
}

/** A program with its own OpenTelemetry set-up, which runs one job inside a span of its own. */
const PRODUCER_PROGRAM = `
import { AsyncLocalStorage } from 'node:async_hooks';
import { context, ROOT_CONTEXT, trace } from '@opentelemetry/api';
import { OTLPTraceExporter } from '@opentelemetry/exporter-trace-otlp-http';
import { BasicTracerProvider, BatchSpanProcessor } from '@opentelemetry/sdk-trace-base';
import { connect } from 'execfleet';

const storage = new AsyncLocalStorage();
context.setGlobalContextManager({ active: () => storage.getStore() ?? ROOT_CONTEXT, with: (given, work, _, ...args) => storage.run(given, work, ...args) });
const provider = new BasicTracerProvider({ spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())] });
trace.setGlobalTracerProvider(provider);
const client = await connect();
await trace.getTracer('agent').startActiveSpan('turn', async (span) => {
  console.log((await client.run({ shell: 'echo canary; exit 3' })).id);
  span.end();
});
await client.close();
await provider.shutdown();
`;

test.each(['Redis', 'the gateway'])(
  "one trace leads from a producer's span, through %s, to the sandbox",
  async (way) => {
    const collector = await mockCollector();
    const { fleet } = await fleetOnHost({ concurrency: 0 });
    const traced = commandLine(fleet.dir, collector.env);
    const [worker, gateway] = await Promise.all([traced.worker(), way === 'Redis' ? undefined : traced.gateway()]);
    const env = { ...collector.env, EXECFLEET_DIR: fleet.dir, EXECFLEET_URL: gateway?.url };
    const { stdout: id } = await execa(process.execPath, ['--input-type=module', '-e', PRODUCER_PROGRAM], { env });
    // Long before the next batch is due, so this also shows that a process sends what is left as it stops.
    const logs = await Promise.all([worker, gateway].map((each) => each?.subprocess.kill() && each.subprocess));

    const spans = collector.spans();
    const parentOf = ({ parentSpanId }) => spans.find(({ spanId }) => spanId === parentSpanId);
    const overHttp = [
      ['POST /v1/jobs', CLIENT, 'turn'],
      ['POST /v1/jobs', SERVER, 'POST /v1/jobs'],
    ];
    expect(spans.map((span) => [span.name, span.kind, parentOf(span)?.name]).sort()).toEqual(
      [
        ['turn', INTERNAL, undefined],
        ...(gateway ? overHttp : []),
        ['send default', PRODUCER, gateway ? 'POST /v1/jobs' : 'turn'],
        ['wait', INTERNAL, 'send default'],
        ['process default', CONSUMER, 'send default'],
        ['authorize', INTERNAL, 'process default'],
        ['sandbox', INTERNAL, 'process default'],
      ].sort(),
    );
    const processing = spans.find(({ kind }) => kind === CONSUMER);
    const { traceId } = processing;
    expect(new Set(spans.map((span) => span.traceId))).toEqual(new Set([traceId]));
    expect(processing).toMatchObject({
      service: 'execfleet-worker',
      links: [{ spanId: processing.parentSpanId }],
      attributes: {
        ...{
          'messaging.system': 'execfleet',
          'messaging.operation.type': 'process',
          'messaging.destination.name': 'default',
        },
        ...{ 'messaging.message.id': id, 'execfleet.outcome': 'exited', 'process.exit.code': 3 },
      },
    });
    expect(processing.status.code ?? 0).toBe(0);
    expect(collector.bodies.join()).not.toContain('canary');
    expect((await fleet.eventsOf(id)).map(({ payload }) => payload.traceId)).toEqual([traceId, traceId, traceId]);
    expect(logs[0].stderr).toMatch(new RegExp(`"traceId":"${traceId}".*job finished`));
  },
);

test("with no exporter anywhere, a request's trace id still reaches the audit trail, and a bad header is ignored", async () => {
  const { fleet } = await fleetOnHost({ gateway: {} });
  const traceId = 'ab'.repeat(16);
  async function traceIdsOf(traceparent: string, job: object) {
    const headers = { authorization: `Bearer ${fleet.token}`, traceparent };
    const { id } = await (
      await fetch(`${fleet.url}/v1/run`, { method: 'POST', headers, body: JSON.stringify(job) })
    ).json();
    return (await fleet.eventsOf(id)).map(({ payload }) => payload.traceId);
  }
  const denied = { argv: ['true'], limits: { timeoutMs: '5h' } };
  for (const job of [{ argv: ['true'] }, denied])
    expect(await traceIdsOf(`00-${traceId}-${'cd'.repeat(8)}-00`, job)).toEqual(Array(3).fill(traceId));
  expect(await traceIdsOf('00-"}-x-01', denied)).toEqual(Array(3).fill(undefined));
});

test('the standard variables choose the protocol, the headers, the name and the sampling', async () => {
  const collector = await mockCollector();
  const { fleet, cli } = await fleetOnHost();
  const run = (env: object) => cli(['run', 'true'], { env: { ...collector.endpoint, ...env } });
  const silenced = [
    { OTEL_SDK_DISABLED: 'true' },
    { OTEL_TRACES_EXPORTER: 'none' },
    { OTEL_TRACES_SAMPLER: 'always_off' },
  ];
  expect(await Promise.all(silenced.map(run))).toMatchObject(silenced.map(() => ({ exitCode: 0, stderr: '' })));
  expect(collector.seen).toEqual([]);

  await run({ OTEL_SERVICE_NAME: 'grader', OTEL_EXPORTER_OTLP_HEADERS: 'x-key=k' });
  expect(collector.seen).toMatchObject([
    { url: '/v1/traces', headers: { 'content-type': 'application/x-protobuf', 'x-key': 'k' } },
  ]);
  expect(collector.bodies[0]).toMatch(/grader.*send default/s);

  expect(await run({ OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc' })).toMatchObject({
    exitCode: 125,
    stderr: expect.stringContaining('http/protobuf'),
  });
  expect((await fleet.status()).outcomes).toEqual({ exited: 4 });
});

test('a collector that never answers does not keep a command from ending', async () => {
  const collector = await mockSite(() => {});
  const { cli } = await fleetOnHost();
  const env = {
    OTEL_EXPORTER_OTLP_ENDPOINT: collector.url,
    OTEL_EXPORTER_OTLP_TIMEOUT: '600000',
    OTEL_BSP_EXPORT_TIMEOUT: '600000',
  };
  expect(await cli(['run', '--shell', 'exit 3'], { env })).toMatchObject({ exitCode: 3 });
});
