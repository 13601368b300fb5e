import { z } from 'zod';
import { quote } from '../encoding/text.ts';
import { absolutePathSchema } from '../files/paths.ts';
import { someLimitsSchema } from '../job/limits.ts';
import { hostEntrySchema } from './hosts.ts';

export const CAPABILITIES = [
  'ShellRead',
  'ShellWrite',
  'ShellExecute',
  'PythonExec',
  'FilesystemRead',
  'FilesystemWrite',
  'FilesystemDelete',
  'HttpGet',
  'HttpPost',
  'HttpAllHosts',
  'DockerAccess',
] as const;

export const DEFAULT_NAMESPACE = 'default';

export const capabilitySchema = z.enum(CAPABILITIES);

export const roleSchema = z.enum(['auditor', 'operator']);

export const accessModeSchema = z.enum(['r', 'rw']);

/** A namespace is part of every Redis key, where a brace or a glob character would mean something. */
export const namespaceSchema = z.string().regex(/^[\w.-]{1,64}$/, {
  error: ({ input }) => `must be 1 to 64 letters, digits, ".", "_" or "-", not ${quote(input)}`,
});

const labelSchema = z
  .string()
  .min(1)
  .max(256)
  .refine((text) => text.isWellFormed() && !/\p{Cc}/u.test(text), 'must be text without control characters');

const grantSchema = z.strictObject({ prefix: absolutePathSchema, mode: accessModeSchema });

/** What a token says. Other JWT claims, such as `iat`, are let through and dropped. */
export const claimsSchema = z.object({
  jti: labelSchema,
  sub: labelSchema,
  aud: namespaceSchema,
  exp: z.number().min(0).max(253_402_300_799),
  caps: z.array(capabilitySchema).max(64),
  tools: z.array(labelSchema).max(64),
  fs: z.array(grantSchema).max(128),
  hosts: z.array(hostEntrySchema).max(256).optional(),
  secrets: z.array(labelSchema).max(256).optional(),
  images: z.array(labelSchema).max(256).optional(),
  limits: someLimitsSchema.optional(),
  roles: z.array(roleSchema).max(8).optional(),
});

export type Capability = z.infer<typeof capabilitySchema>;
export type Role = z.infer<typeof roleSchema>;
export type Grant = z.output<typeof grantSchema>;
export type Claims = z.output<typeof claimsSchema>;
