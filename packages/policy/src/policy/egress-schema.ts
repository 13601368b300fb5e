// The policy's hosts, and its secrets, which may be tied to a host.
import {
  headerNameSchema,
  headerValueSchema,
  hostEntrySchema,
  hostRuleOf,
  mayLeaveItsPrefix,
  methodSchema,
  tryParse,
} from '@execfleet/protocol';
import { z } from 'zod';

const MAX_HOSTS = 1000;

/** A union would say only that nothing matched. This gives the errors of the form that the writer meant. */
function byType<Schema extends z.ZodType>(schemaFor: (value: unknown) => Schema) {
  return z.custom<z.input<Schema>>().transform((value, context) => {
    const parsed = tryParse(schemaFor(value), value);
    if ('value' in parsed) return parsed.value;
    for (const { path, problem } of parsed.issues)
      context.addIssue({ code: 'custom', path: [...path], message: problem });
    return z.NEVER;
  });
}

export const hostListSchema = z.array(hostEntrySchema).max(MAX_HOSTS);

const pathPrefixSchema = z
  .string()
  .max(1000)
  .regex(/^\/[!-~]*$/, 'must start with a slash, and be percent-encoded as in a URL')
  .refine((path) => !/[?#*]/.test(path), 'is a prefix such as /repos/acme, and must have no ?, # or *')
  .refine((path) => !mayLeaveItsPrefix(path), 'must have no . or .. segment');

const restrictedHostSchema = z.strictObject({
  host: hostEntrySchema,
  methods: z.array(methodSchema).min(1).optional(),
  paths: z.array(pathPrefixSchema).min(1).max(100).optional(),
});

export const hostsSchema = z
  .array(byType((entry) => (typeof entry === 'object' && entry ? restrictedHostSchema : hostEntrySchema)))
  .max(MAX_HOSTS);

export type HostEntry = z.output<typeof hostsSchema>[number];

export const inspectTlsSchema = byType((value) =>
  Array.isArray(value) ? hostListSchema : z.boolean('must be true, false or a list of hosts'),
);

const injectSchema = z.strictObject({
  host: hostEntrySchema.pipe(z.string().refine(isOneHost, 'must be one host, not a wildcard or a network')),
  header: headerNameSchema,
  prefix: headerValueSchema.max(256).default(''),
});

function isOneHost(entry: string): boolean {
  return hostRuleOf(entry).kind !== 'subdomains' && !entry.includes('/');
}

// The errors never quote the input, in case someone has written the secret's value here.
export const secretSourceSchema = z
  .strictObject({
    file: z.string().startsWith('/', 'must be an absolute path').optional(),
    env: z
      .string()
      .regex(/^[A-Za-z_]\w*$/, 'must be the name of a variable')
      .optional(),
    inject: injectSchema.optional(),
  })
  .refine(({ file, env }) => (file === undefined) !== (env === undefined), 'must have either file or env');
