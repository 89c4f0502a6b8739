import { CircleExclamationPoint, CircleCheck, Info, LoaderCircle, TriangleExclamationPoint } from "lucide-react";
import type { ReactNode } from "react";

import { ApiError, isMissing } from "../api/client";
import { isNodeAway, type Query } from "../api/queries";
import { useStore } from "../lib/store";

export type Tone = "good" | "info" | "warn" | "bad";

export const TONE_ICONS = {
  good: CircleCheck,
  info: Info,
  warn: TriangleExclamationPoint,
  bad: CircleExclamationPoint,
};

export function Notice({ tone, children }: { tone: Tone; children: ReactNode }) {
  const Icon = TONE_ICONS[tone];
  return (
    <div className={`notice ${tone}`} role={tone === "bad" ? "alert" : undefined}>
      <Icon />
      <div>{children}</div>
    </div>
  );
}

export function Loading() {
  return (
    <output className="loading">
      <LoaderCircle className="spin" /> Loading…
    </output>
  );
}

export function Empty({ title, children }: { title: string; children?: ReactNode }) {
  return (
    <div className="empty">
      <strong>{title}</strong>
      {children && <p>{children}</p>}
    </div>
  );
}

interface LoadedProps<T> {
  query: Pick<Query<T>, "data" | "error">;
  /** What to say if there is no such object. */
  missing?: string;
  children: (data: T) => ReactNode;
}

/** An answer that could not be renewed stays in view, under the reason. One that may no longer be seen does not. */
export function Loaded<T>({ query: { data, error }, missing, children }: LoadedProps<T>) {
  const isAway = useStore(isNodeAway);
  if (isMissing(error)) return <Empty title={missing ?? "Not found"}>{error?.message}</Empty>;
  if (data === undefined || (error instanceof ApiError && error.status === 401)) {
    if (isAway) return <Empty title="Waiting for the node" />;
    return error ? <Notice tone="bad">{error.message}</Notice> : <Loading />;
  }
  return (
    <>
      {error && !isAway && <Notice tone="warn">This may be out of date. {error.message}</Notice>}
      {children(data)}
    </>
  );
}
