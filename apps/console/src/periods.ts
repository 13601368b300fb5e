const MINUTE_MS = 60_000;

export const PERIODS = [
  { name: '5m', label: 'Last 5 minutes', ms: 5 * MINUTE_MS },
  { name: '15m', label: 'Last 15 minutes', ms: 15 * MINUTE_MS },
  { name: '1h', label: 'Last hour', ms: 60 * MINUTE_MS },
  { name: '6h', label: 'Last 6 hours', ms: 360 * MINUTE_MS },
  { name: '24h', label: 'Last 24 hours', ms: 1440 * MINUTE_MS },
];
