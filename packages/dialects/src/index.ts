export {
  type ExecuteRequest,
  executeJob,
  executeRequestSchema,
  parseExecuteRequest,
} from './executor-request.ts';
export { executeRefusal, executeResponse } from './executor-response.ts';
export { submissionJob } from './judge0/job.ts';
export { describeLanguage, numberLanguages } from './judge0/languages.ts';
export { configInfo, JUDGE0_BOUNDS, JUDGE0_VERSION } from './judge0/settings.ts';
export { STATUSES } from './judge0/statuses.ts';
export { InvalidSubmission, parseSubmission } from './judge0/submission.ts';
export { judge0Callback, NOT_UTF8, parseFields, type ViewOptions, viewOf } from './judge0/view.ts';
export type { Runner } from './runner.ts';
export { withoutNulls } from './runner.ts';
export { InvalidRunCode, parseRunCode, type RunCodeRequest } from './sandboxfusion/request.ts';
export { languageNameOf, patienceOf, runCode, unknownLanguage } from './sandboxfusion/run-code.ts';
export { answerToolCall, execCallSchema, shellCallSchema, toolCallFailure } from './tool-call.ts';
export * from './tools.ts';
