import { useEffect, useRef, useState } from "react";
import uPlot from "uplot";
import "uplot/dist/uPlot.min.css";

import { POLL_MILLIS } from "../../api/queries";
import { theme } from "../../app/theme";
import { bytes, byteRate, compact, count, moment, rate } from "../../lib/format";
import { useStore } from "../../lib/store";
import { Card } from "../Page";
import { levels, type Measure, rates } from "./points";

export interface Line extends Measure {
  label: string;
  /** It is left out for as long as it is nought. */
  optional?: boolean;
}

interface ChartProps {
  title: string;
  unit: keyof typeof UNITS;
  lines: Line[];
  /** What to say if nothing has been counted. */
  idle?: string;
}

const UNITS = {
  count: { isRate: false, text: count, tick: compact },
  rate: { isRate: true, text: rate, tick: compact },
  bytes: { isRate: false, text: bytes, tick: bytes },
  byteRate: { isRate: true, text: byteRate, tick: bytes },
};

/** They hold on both backgrounds, and are told apart without seeing red and green. */
const COLOURS = ["#14a394", "#6f7bf7", "#e08a1e", "#d4589b", "#8b949e", "#e5484d"];
const HEIGHT = 190;
const POWERS_OF_TWO = Array.from({ length: 54 }, (_, power) => 2 ** power);
const WHOLE_STEPS = Array.from({ length: 16 }, (_, power) => [1, 2, 5].map((step) => step * 10 ** power)).flat();

function tickTimes(_: uPlot, times: number[], __: number, ___: number, step: number): string[] {
  const format = new Intl.DateTimeFormat(undefined, { timeStyle: step < 60 ? "medium" : "short", hourCycle: "h23" });
  return times.map((time) => format.format(time * 1000));
}

/** Fills would muddy each other, and a third line, such as acknowledgements, often lies right on the second. */
function seriesOf(stroke: string, index: number): uPlot.Series {
  const [fill, dash] = [index === 0 ? `${stroke}1c` : undefined, index === 2 ? [6, 6] : undefined];
  return { stroke, fill, dash, width: 2, points: { show: false } };
}

function optionsFor(box: HTMLElement, unit: ChartProps["unit"], colours: string[]): uPlot.Options {
  const { color, borderColor, fontFamily } = getComputedStyle(box);
  const axis = {
    stroke: color,
    font: `11px ${fontFamily}`,
    ticks: { show: false },
    grid: { stroke: borderColor, width: 1 },
  };
  const incrs = { count: WHOLE_STEPS, rate: undefined, bytes: POWERS_OF_TWO, byteRate: POWERS_OF_TWO }[unit];
  return {
    width: box.clientWidth,
    height: HEIGHT,
    padding: [10, 32, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false }, points: { size: 7 } },
    scales: { y: { range: (_, __, most) => [0, Math.max(1, most * 1.12)] } },
    axes: [
      { ...axis, grid: { show: false }, size: 28, space: 90, values: tickTimes },
      {
        ...axis,
        size: incrs === POWERS_OF_TWO ? 64 : 48,
        space: 36,
        incrs,
        values: (_, ticks) => ticks.map(UNITS[unit].tick),
      },
    ],
    series: [{}, ...colours.map(seriesOf)],
  };
}

interface PlotProps {
  unit: ChartProps["unit"];
  /** Joined by spaces, so that a change shows. */
  colours: string;
  data: uPlot.AlignedData;
  onPoint: (index: number | null) => void;
}

function Plot({ unit, colours, data, onPoint }: PlotProps) {
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(null);
  const shade = useStore(theme);
  useEffect(() => {
    const element = box.current!;
    const hooks = { setCursor: [({ cursor }: uPlot) => onPoint(cursor.idx ?? null)] };
    const made = new uPlot({ ...optionsFor(element, unit, colours.split(" ")), hooks }, [], element);
    const observer = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height: HEIGHT }));
    observer.observe(element);
    plot.current = made;
    return () => {
      observer.disconnect();
      made.destroy();
    };
  }, [unit, colours, onPoint, shade]);
  useEffect(() => plot.current?.setData(data));
  return <div ref={box} className="plot" />;
}

/** In seconds. */
function useClock(): number {
  const [now, setNow] = useState(() => Date.now());
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), POLL_MILLIS);
    return () => clearInterval(timer);
  }, []);
  return now / 1000;
}

export function Chart({ title, unit, lines, idle = "Nothing has happened yet." }: ChartProps) {
  const [pointed, setPointed] = useState<number | null>(null);
  const { isRate, text } = UNITS[unit];
  const now = useClock();
  const shown = lines
    .map((line, index) => {
      const points = levels(line, now);
      return { ...line, colour: COLOURS[index]!, points: isRate ? rates(points) : points };
    })
    .filter(({ points, optional }) => points.length > 0 && !(optional && points.every(([, value]) => value === 0)));
  const times = shown[0]?.points.map(([time]) => time) ?? [];
  const time = pointed === null ? undefined : times[pointed];
  return (
    <Card title={title} actions={time !== undefined && <small>{moment(time * 1000)}</small>}>
      <dl className="legend">
        {shown.map(({ label, colour, points, value, details }) => (
          <div key={label}>
            <dt>
              <i style={{ background: colour }} /> {label}
            </dt>
            <dd>{text(time !== undefined ? points[pointed!]?.[1] : isRate ? details?.rate : value)}</dd>
          </div>
        ))}
      </dl>
      {shown.length > 0 ? (
        <Plot
          unit={unit}
          colours={shown.map((line) => line.colour).join(" ")}
          data={[times, ...shown.map((line) => line.points.map(([, value]) => value))]}
          onPoint={setPointed}
        />
      ) : (
        <p className="plot idle">{idle}</p>
      )}
    </Card>
  );
}
