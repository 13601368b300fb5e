// What a producer needs, without the YAML parser.
export { checkCurrent, checkNamespace, EXEC_TOOL, isJwt, readUnverifiedClaims, tokenIdSchema } from './claims.ts';
export { DEFAULT_GRANTS, issueToken, type TokenRequest } from './issue-token.ts';
export {
  createKeys,
  type KeyFiles,
  keyFiles,
  loadPublicKeys,
  loadSigningKey,
  makeKeyDirectory,
  NOTARY_KEY_NAME,
} from './keys.ts';
export { exchangeToken } from './opaque-token.ts';
export { readTextFile } from './text-file.ts';
export { checkAgainstToken } from './token-rules.ts';
