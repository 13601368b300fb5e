import { z } from 'zod';
import { KIB, MIB } from '../encoding/quantities.ts';
import { sizeBound } from '../errors/issues.ts';

export const REDIRECT_STATUSES = [301, 302, 303, 307, 308];

const METHODS = ['GET', 'HEAD', 'POST', 'PUT', 'PATCH', 'DELETE', 'OPTIONS'] as const;
const MAX_HEADER_BYTES = 64 * KIB;

// These headers control routing and framing, so only the worker may set them.
const RESERVED_HEADER =
  /^(host|connection|content-length|transfer-encoding|upgrade|expect|te|trailer|keep-alive|proxy-.*)$/i;

/** A name may have 255 characters. The rest is for a port and a user. */
const LONGEST_AUTHORITY = 300;
const AUTHORITY = /^[\0- ]*(?:[a-z][a-z\d+.-]*:[/\\]*|[/\\]{2,})([^/\\?#]*)/i;

/** Parses an untrusted URL. Punycode takes quadratic time in the host's length, so that length is checked first. */
export function parseUrl(text: string, base?: string): URL | undefined {
  const authority = AUTHORITY.exec(text.replace(/[\t\n\r]/g, ''))?.[1] ?? '';
  return authority.length <= LONGEST_AUTHORITY && URL.canParse(text, base) ? new URL(text, base) : undefined;
}

// Never echoed, as a URL often holds a key.
const urlSchema = z
  .string()
  .max(16 * KIB)
  .transform((text, context) => {
    const url = parseUrl(text);
    if (!url || !/^https?:$/.test(url.protocol)) context.addIssue('must be an http:// or https:// URL');
    else if (url.username || url.password)
      context.addIssue('must not hold a user or password; send an Authorization header');
    return url?.href ?? z.NEVER;
  });

export const methodSchema = z
  .string()
  .transform((method) => method.toUpperCase())
  .pipe(z.enum(METHODS));

export const headerNameSchema = z
  .string()
  .regex(/^[\w!#$%&'*+.^`|~-]{1,256}$/, 'is not a valid header name')
  .refine((name) => !RESERVED_HEADER.test(name), 'is a header that the worker sets itself');

export const headerValueSchema = z.string().regex(/^[\t\x20-\x7e]*$/, 'must be printable ASCII on one line');

export const requestLineSchema = z.strictObject({ method: methodSchema.default('GET'), url: urlSchema });

export const httpRequestSchema = requestLineSchema
  .extend({
    headers: z
      .record(headerNameSchema, headerValueSchema)
      .refine(
        (headers) => JSON.stringify(headers).length <= MAX_HEADER_BYTES,
        sizeBound('must be at most 64 KiB in all'),
      )
      .optional(),
    body: z
      .string()
      .refine((body) => Buffer.byteLength(body) <= MIB, sizeBound('must be at most 1 MiB'))
      .optional(),
  })
  .refine(({ method, body }) => body === undefined || capabilityForMethod(method) === 'HttpPost', {
    path: ['body'],
    error: 'needs a method other than GET and HEAD',
  });

export type HttpRequest = z.output<typeof httpRequestSchema>;

export function capabilityForMethod(method: string): 'HttpGet' | 'HttpPost' {
  return method === 'GET' || method === 'HEAD' ? 'HttpGet' : 'HttpPost';
}
