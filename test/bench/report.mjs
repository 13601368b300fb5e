import { SHAPES } from './shapes.mjs';
import { quantile } from './support.mjs';
import { IMAGE_JOBS } from './trials.mjs';

const UNITS = {
  throughput: 'jobs/s',
  shapes: 'jobs/s',
  gateway: 'jobs/s',
  latency: 'ms',
  humaneval: 'jobs/s',
  images: 'jobs/s',
  sessions: '',
  steps: '',
  queue: '',
  backlog: '',
  memory: 'MB',
  scaling: 'jobs/s',
  command: 'ms',
};

/** Each is worked out from the medians of one trial. */
const RATIOS = [
  ['throughput', 'times the home-made stack', (m) => m.execfleet / m['home-made']],
  ...Object.keys(SHAPES).map((shape) => ['shapes', `times home-made: ${shape}`, (m) => m[shape] / m['home-made']]),
  ['gateway', 'share of the direct rate', (m) => m['through the gateway'] / m['straight to Redis']],
  ...['p50', 'p99', "p50 of an agent's turn"].map((figure) => [
    'latency',
    `share of home-made: ${figure}`,
    (m) => m[`execfleet, ${figure}`] / m[`home-made, ${figure}`],
  ]),
  ['humaneval', 'share of the direct rate', (m) => m.execfleet / m.directly],
  ...Object.keys(IMAGE_JOBS).map((job) => [
    'images',
    `cost in the image: ${job}`,
    (m) => m[`${job}, on the host`] / m[`${job}, in the image`],
  ]),
  [
    'sessions',
    "true, as a share of the home-made stack's",
    (m) => m['true in a session, ms'] / m['true in the home-made stack, ms'],
  ],
  [
    'steps',
    "a case's CPU, as a share of a separate job's",
    (m) => m['steps, 100 to a job, CPU ms a case'] / m['separate jobs, CPU ms a case'],
  ],
  ['backlog', 'cost in the deep queue, over that in the shallow', (m) => m['deep, ms a job'] / m['shallow, ms a job']],
  ['memory', 'second half, over the first', (m) => m['mean of the second half'] / m['mean of the first half']],
  ['scaling', 'share of linear, with 2 workers', (m) => m['2 workers'] / m['1 worker'] / 2],
  ['scaling', 'share of linear, with 4 workers', (m) => m['4 workers'] / m['1 worker'] / 4],
  ['command', 'times the start of Node', (m) => m['execfleet run'] / m['node -e 0']],
];

export const rounded = (value) =>
  value >= 100 ? Math.round(value).toLocaleString('en') : String(Number(value.toPrecision(3)));

export function summarise(trial, series) {
  const figures = Object.entries(series).map(([name, values]) => ({
    ...{ name, unit: UNITS[trial], values },
    ...{ median: quantile(values, 0.5), least: quantile(values, 0), most: quantile(values, 1) },
  }));
  const medians = Object.fromEntries(figures.map(({ name, median }) => [name, median]));
  const ratios = RATIOS.filter(([of]) => of === trial).map(([, name, compute]) => ({ name, value: compute(medians) }));
  return { figures, ratios };
}

export function asTable(trial, { figures, ratios }) {
  const row = (name, value, rest) => `  ${name.padEnd(50)}${rounded(value).padStart(8)}  ${rest}`;
  return [
    trial,
    ...figures.map(({ name, unit, median, least, most }) =>
      row(name, median, `${unit.padEnd(7)}${rounded(least)} to ${rounded(most)}`),
    ),
    ...ratios.map(({ name, value }) => row(`> ${name}`, value, '').trimEnd()),
  ].join('\n');
}

/** A bar for each median, and a line for its spread. */
export function asChart(figures) {
  const [left, width, step] = [220, 440, 28];
  const x = (value) => (left + (value / Math.max(...figures.map(({ most }) => most))) * width).toFixed(1);
  const rows = figures
    .toSorted((one, other) => other.median - one.median)
    .map(({ name, median, least, most }, at) => {
      const y = 44 + at * step;
      return `<text x="${left - 10}" y="${y + 14}" text-anchor="end">${name}</text>
<rect x="${left}" y="${y}" width="${(x(median) - left).toFixed(1)}" height="20" rx="2" fill="${name.startsWith('execfleet') ? '#2563eb' : '#9ca3af'}"/>
<path d="M${x(least)} ${y + 10}H${x(most)}" stroke="#111827"/>
<text x="${Number(x(most)) + 8}" y="${y + 14}">${rounded(median)}</text>`;
    });
  const title = 'Runs of /usr/bin/true a second, ten at a time';
  return `<svg xmlns="http://www.w3.org/2000/svg" width="720" height="${56 + rows.length * step}" font-family="sans-serif" font-size="13" fill="#111827">
<title>${title}</title>
<rect width="100%" height="100%" fill="#fff"/>
<text x="${left}" y="26" font-weight="bold">${title}</text>
${rows.join('\n')}
</svg>
`;
}
