import { type KeyboardEvent, type ReactNode, useEffect, useRef, useState } from 'react';
import uPlot from 'uplot';
import { NOTHING, time } from '../format.ts';
import { theme } from '../frame/theme.ts';
import type { Tone } from '../job-badge.ts';

const HEIGHT = 180;
const AXIS_FONT = '11px Inter, system-ui, sans-serif';
const STEPS: Record<string, number | undefined> = { ArrowLeft: -1, ArrowRight: 1 };

export interface Series {
  label: string;
  tone: Tone;
  values: (number | null)[];
}

interface ChartProps {
  label: string;
  /** In milliseconds. */
  times: number[];
  /** Their number and tones must not change. */
  series: Series[];
  format(value: number): string;
  isFilled?: boolean;
}

export function Chart({ label, times, series, format, isFilled = false }: ChartProps): ReactNode {
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(null);
  const [cursor, setCursor] = useState<number | null>(null);
  const [themeName, tones] = [theme.use(), series.map(({ tone }) => tone).join()];

  // biome-ignore lint/correctness/useExhaustiveDependencies: a canvas must be made again in a new theme's colours
  useEffect(() => {
    const element = box.current as HTMLDivElement;
    const options = optionsFor(element, tones.split(','), format, isFilled);
    const made = new uPlot(
      { ...options, hooks: { setCursor: [({ cursor }) => setCursor(cursor.idx ?? null)] } },
      [],
      element,
    );
    const observer = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height: HEIGHT }));
    observer.observe(element);
    plot.current = made;
    return () => {
      observer.disconnect();
      made.destroy();
    };
  }, [themeName, tones, format, isFilled]);

  // biome-ignore lint/correctness/useExhaustiveDependencies: the new canvas needs the data too
  useEffect(
    () => plot.current?.setData([times, ...series.map(({ values }) => values)]),
    [themeName, JSON.stringify([times, series])],
  );

  function moveCursor(event: KeyboardEvent): void {
    const next = times[(cursor ?? times.length - 1) + (STEPS[event.key] ?? Number.NaN)];
    if (next !== undefined) plot.current?.setCursor({ left: plot.current.valToPos(next, 'x'), top: 1 });
  }

  const at = cursor ?? times.length - 1;
  const readings = series.map(({ values, ...rest }) => ({
    ...rest,
    text: typeof values[at] === 'number' ? format(values[at]) : NOTHING,
  }));
  return (
    <>
      <p className="row legend">
        {readings.map(({ label, tone, text }) => (
          <span key={label} className={`dot ${tone}`}>
            <span className="quiet">{label}</span>
            <b>{text}</b>
          </span>
        ))}
        <span className="quiet end">{cursor === null ? 'now' : time(times[at] ?? null, 'second')}</span>
      </p>
      <div
        ref={box}
        className="chart"
        role="slider"
        tabIndex={0}
        aria-label={label}
        aria-valuemin={0}
        aria-valuemax={times.length - 1}
        aria-valuenow={at}
        aria-valuetext={readings.map(({ label, text }) => `${label} ${text}`).join(', ')}
        onKeyDown={moveCursor}
        onBlur={() => plot.current?.setCursor({ left: -10, top: -10 })}
      />
    </>
  );
}

function optionsFor(
  element: HTMLElement,
  tones: string[],
  format: ChartProps['format'],
  isFilled: boolean,
): uPlot.Options {
  // A canvas knows no CSS variables.
  function colour(name: string): string {
    element.style.color = `var(--${name})`;
    return getComputedStyle(element).color;
  }
  const axis = {
    stroke: colour('quiet'),
    font: AXIS_FONT,
    ticks: { show: false },
    grid: { stroke: colour('line'), width: 1 },
  };
  const clock = (splits: number[], step: number): string[] =>
    splits.map((ms) => time(ms, step < 60_000 ? 'second' : 'minute'));
  return {
    width: element.clientWidth,
    height: HEIGHT,
    ms: 1,
    padding: [10, 16, 0, 4],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false } },
    scales: { y: { range: (_, __, max) => [0, max ? max * 1.1 : 1] } },
    axes: [
      {
        ...axis,
        grid: { show: false },
        size: 28,
        space: 54,
        values: (_, splits, __, ___, step) => clock(splits, step),
      },
      {
        ...axis,
        size: 56,
        space: 30,
        values: (_, splits) => splits.map(format).map((text, at, all) => (text === all[at - 1] ? '' : text)),
      },
    ],
    series: [
      {},
      ...tones.map(colour).map((stroke) => ({
        stroke,
        width: 1.5,
        fill: isFilled ? stroke.replace('rgb(', 'rgba(').replace(')', ', 0.1)') : undefined,
        // A value between two gaps has no line to show it.
        points: { show: !isFilled, size: 3, fill: stroke },
      })),
    ],
  };
}
