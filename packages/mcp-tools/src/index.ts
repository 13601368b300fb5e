export { Conversation } from './calls/conversation.ts';
export { createServer } from './server.ts';
export type { CommandSettings } from './tools/commands.ts';
