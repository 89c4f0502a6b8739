// Small ways of showing a value.

import type { ReactNode } from "react";

import type { Table } from "../api/types";
import { UNKNOWN } from "../lib/format";
import { plain } from "../lib/json";
import type { Tone } from "./states";

export function Badge({ tone, title, children }: { tone?: Tone; title?: string; children: ReactNode }) {
  return (
    <span className={`badge ${tone ?? ""}`} title={title}>
      {children}
    </span>
  );
}

export function Status({ tone, children }: { tone: Tone; children: ReactNode }) {
  return <span className={`status ${tone}`}>{children}</span>;
}

export interface Stat {
  label: string;
  value: string;
  target?: string;
}

export function Stats({ stats }: { stats: Stat[] }) {
  return (
    <dl className="stats">
      {stats.map(({ label, value, target }) => (
        <div key={label}>
          <dt>{label}</dt>
          <dd>{target ? <a href={target}>{value}</a> : value}</dd>
        </div>
      ))}
    </dl>
  );
}

/** Those without a value are left out. */
export function Facts({ facts }: { facts: [string, ReactNode][] }) {
  const known = facts.filter(([, value]) => value !== undefined && value !== null && value !== false);
  return (
    <dl className="facts">
      {known.map(([label, value]) => (
        <div key={label}>
          <dt>{label}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

/** Arguments, headers or a policy's definition. */
export function Pairs({ table }: { table: Table }) {
  const entries = Object.entries(table);
  if (entries.length === 0) return <span className="faint">{UNKNOWN}</span>;
  return (
    <span className="pairs">
      {entries.map(([key, value]) => (
        <code key={key}>
          <span className="faint">{key}:</span> {plain(value) || '""'}
        </code>
      ))}
    </span>
  );
}

export function Bar({ share, tone }: { share: number; tone?: Tone }) {
  return (
    <span className={`bar ${tone ?? ""}`}>
      <span style={{ width: `${100 * Math.min(1, Math.max(0, share))}%` }} />
    </span>
  );
}

/** Greys out a nought, so that the eye finds the others. */
export function Amount({ children }: { children: string }) {
  return /^(0( B)?(\/s)?|–)$/.test(children) ? <span className="faint">{children}</span> : children;
}
