// What the notary's API and the witness share with the gateway.

export { authenticate } from './http/auth.ts';
export { addHealthRoute, createApp, type Endpoint, listen, loadTls } from './http/server.ts';
export { dropSlowClients } from './http/slow-clients.ts';
export { addMetrics } from './metrics.ts';
export { addArchiveRoutes } from './routes/archive.ts';
