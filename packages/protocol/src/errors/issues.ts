import type { z } from 'zod';
import { quote } from '../encoding/text.ts';
import { type ErrorCode, ExecfleetError } from './errors.ts';

export type FieldPath = readonly PropertyKey[];

export interface Issue {
  path: FieldPath;
  /** The text that follows the field's name in the message, such as "must be a string". */
  problem: string;
  tooLarge?: boolean;
}

const REPORTED_ISSUES = 5;

const TYPE_NAMES: Record<string, string> = {
  array: 'a list',
  boolean: 'true or false',
  int: 'a whole number',
  object: 'an object',
  record: 'an object',
};

/** Parses `value`, or throws an error that names each field at fault. */
export function parseOrThrow<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
  whole: string,
  code: ErrorCode = 'invalid_args',
): z.output<Schema> {
  const outcome = tryParse(schema, value);
  if ('issues' in outcome) throw errorFromIssues(outcome.issues, whole, code);
  return outcome.value;
}

export function tryParse<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
): { value: z.output<Schema> } | { issues: Issue[] } {
  // Zod is much faster without options, so the custom messages are applied only in a second parse of an invalid value.
  const quick = schema.safeParse(value);
  const parsed = quick.success ? quick : schema.safeParse(value, { error: describe });
  if (parsed.success) return { value: parsed.data };
  // A misspelt field comes first, as it is often why another is missing.
  const unknown = parsed.error.issues.filter((issue) => issue.code === 'unrecognized_keys');
  const others = parsed.error.issues.filter((issue) => issue.code !== 'unrecognized_keys');
  const issues = [
    ...unknown.flatMap(({ keys, path, message }) => keys.map((key) => ({ path: [...path, key], problem: message }))),
    ...others.map((issue) => ({ path: issue.path, problem: issue.message, tooLarge: isAboutSize(issue) })),
  ];
  return { issues: issues.slice(0, REPORTED_ISSUES) };
}

export function errorFromIssues(issues: Issue[], whole: string, code: ErrorCode = 'invalid_args'): ExecfleetError {
  const field = fieldName(issues[0]?.path ?? []);
  const message = issues.map((issue) => describeIssue(issue, whole)).join('; ');
  return new ExecfleetError(code, message, { ...(field && { field }), ...(issues[0]?.tooLarge && { tooLarge: true }) });
}

export function describeIssue({ path, problem }: Issue, whole: string): string {
  return `${fieldName(path) || whole} ${problem}`;
}

/** The options of a refinement that bounds a size. */
export function sizeBound(error: string): { error: string; params: { tooLarge: true } } {
  return { error, params: { tooLarge: true } };
}

function isAboutSize(issue: z.core.$ZodIssue): boolean {
  return issue.code === 'custom'
    ? issue.params?.tooLarge === true
    : issue.code === 'too_big' && issue.origin !== 'number';
}

function fieldName(path: FieldPath): string {
  return path
    .map((key, index) => {
      if (typeof key === 'string' && /^[\w-]{1,64}$/.test(key)) return index === 0 ? key : `.${key}`;
      return `[${quote(key)}]`;
    })
    .join('');
}

function describe(issue: z.core.$ZodRawIssue): string | undefined {
  switch (issue.code) {
    case 'invalid_type':
      if (issue.input === undefined) return 'is required';
      // Such as 1.5 for a whole number, or NaN: "not a number" would not say what is wrong.
      if (typeof issue.input === 'number' && ['int', 'number'].includes(issue.expected))
        return `must be ${issue.expected === 'int' ? 'a whole' : 'a finite'} number, not ${issue.input}`;
      return `must be ${TYPE_NAMES[issue.expected] ?? `a ${issue.expected}`}, not ${typeOf(issue.input)}`;
    case 'invalid_value':
      return `must be one of ${issue.values.join(', ')}, not ${quote(issue.input)}`;
    case 'invalid_key':
      return issue.issues[0]?.message;
    case 'unrecognized_keys':
      return `is not a known field${knownFields(issue.inst)}`;
    case 'too_small':
      if (issue.origin === 'number') return `must be at least ${issue.minimum}`;
      return issue.minimum === 1 ? 'must not be empty' : `must have a length of at least ${issue.minimum}`;
    case 'too_big':
      if (issue.origin === 'number') return `must be at most ${issue.maximum}`;
      return `must have at most ${issue.maximum} ${issue.origin === 'string' ? 'characters' : 'entries'}`;
    default:
      return undefined;
  }
}

// Never the value itself, which may be a secret that was meant for `env`.
function typeOf(value: unknown): string {
  return typeof value === 'object' ? quote(value) : `a ${typeof value}`;
}

function knownFields(schema: object | undefined): string {
  const shape = schema && 'shape' in schema ? schema.shape : undefined;
  return shape ? ` (known: ${Object.keys(shape).join(', ')})` : '';
}
