// A separate entry point for producers, so that they do not load the YAML parser.

export { checkCovers, type Grants, grantsOf } from './authorize/coverage.ts';
export { requireCapability } from './authorize/require-capability.ts';
export { checkAgainstToken } from './authorize/token-rules.ts';
export { readTextFile } from './policy/text-file.ts';
export {
  checkCurrent,
  checkNamespace,
  EXEC_TOOL,
  isJwt,
  readUnverifiedClaims,
  tokenIdSchema,
} from './tokens/claims.ts';
export { DEFAULT_GRANTS, issueToken, type TokenRequest } from './tokens/issue-token.ts';
export {
  createKeys,
  type KeyFiles,
  keyFiles,
  loadPublicKeys,
  loadSigningKey,
  makeKeyDirectory,
  NOTARY_KEY_NAME,
} from './tokens/keys.ts';
export { exchangeToken } from './tokens/opaque-token.ts';
