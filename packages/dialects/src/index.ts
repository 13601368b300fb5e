export {
  type ExecuteRequest,
  executeJob,
  executeRequestSchema,
  parseExecuteRequest,
} from './executor-request.ts';
export { executeRefusal, executeResponse } from './executor-response.ts';
export { judge0Callback } from './judge0/callback.ts';
export type { Runner } from './runner.ts';
export { withoutNulls } from './runner.ts';
export { answerToolCall, execCallSchema, shellCallSchema, toolCallFailure } from './tool-call.ts';
export * from './tools.ts';
