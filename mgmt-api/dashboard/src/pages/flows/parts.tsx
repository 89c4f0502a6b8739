// How the things of a flow look, wherever they are shown.

import {
  AlarmClock,
  ArrowRightFromLine,
  ArrowRightToLine,
  Ban,
  Binary,
  Braces,
  CopyMinus,
  Database,
  FileInput,
  FileOutput,
  FileText,
  Gauge,
  GitFork,
  Globe,
  Inbox,
  LoaderCircle,
  type LucideIcon,
  Mail,
  Play,
  Puzzle,
  Radio,
  Replace,
  ScanSearch,
  Scissors,
  ScrollText,
  Send,
  Sparkles,
  Square,
  Tags,
  Terminal,
  TriangleExclamationPoint,
} from "lucide-react";
import type { ReactNode } from "react";

import { count, moment, words } from "../../lib/format";
import { to } from "../../lib/links";
import { Badge } from "../../ui/figures";
import { type Tone, TONE_ICONS } from "../../ui/states";
import { useFlow } from "./context";
import type { Kind } from "./model/graph";
import type { Bulletin, State } from "./model/status";

const TYPE_ICONS = new Map<string, LucideIcon>(
  Object.entries({
    generate: Sparkles,
    log: ScrollText,
    tail: FileText,
    "file-in": FileInput,
    "file-out": FileOutput,
    "queue-in": Inbox,
    "queue-out": Send,
    set: Tags,
    extract: ScanSearch,
    replace: Replace,
    "json-transform": Braces,
    route: GitFork,
    split: Scissors,
    codec: Binary,
    throttle: Gauge,
    dedupe: CopyMinus,
    watchdog: AlarmClock,
    exec: Terminal,
    http: Globe,
    listen: Radio,
    sql: Database,
    "kafka-in": ArrowRightFromLine,
    "kafka-out": ArrowRightToLine,
    email: Mail,
  }),
);

export function TypeIcon({ type }: { type: string }) {
  const shown = { Icon: TYPE_ICONS.get(type) ?? Puzzle };
  return (
    <span className="type-icon">
      <shown.Icon />
    </span>
  );
}

const STATE_ICONS: Record<State, LucideIcon> = {
  running: Play,
  starting: LoaderCircle,
  stopping: LoaderCircle,
  stopped: Square,
  invalid: TriangleExclamationPoint,
  disabled: Ban,
};

export function StateMark({ state, amount }: { state: State; amount?: number }) {
  const Icon = STATE_ICONS[state];
  return (
    <span className={`state ${state}`} data-none={amount === 0 || undefined}>
      <Icon className={Icon === LoaderCircle ? "spin" : undefined} />
      {amount === undefined ? words(state) : `${count(amount)} ${state}`}
    </span>
  );
}

export const COLOURS = ["red", "orange", "yellow", "green", "blue", "purple", "pink", "grey"];

/** A document may name any colour. Those of the canvas have a shade for each theme. */
export function tintOf(color?: string): Record<string, string> {
  if (color && COLOURS.includes(color)) return { "--tint": `var(--tint-${color})` };
  return color && /^#[\da-f]{6}$/i.test(color) ? { "--tint": color } : {};
}

export const LEVEL_TONES: Record<Bulletin["level"], Tone> = { info: "info", warning: "warn", error: "bad" };

export function Remark({ tone, children }: { tone: Tone; children: ReactNode }) {
  const Icon = TONE_ICONS[tone];
  return (
    <li className={`remark ${tone}`}>
      <Icon />
      <span className="name">{children}</span>
    </li>
  );
}

export function BulletinRemark({ bulletin: { level, text, at, count: times } }: { bulletin: Bulletin }) {
  return (
    <Remark tone={LEVEL_TONES[level]}>
      {text}
      <small>
        {moment(at)}
        {times > 1 && `, ${count(times)} times`}
      </small>
    </Remark>
  );
}

/** A schema's description, in which backticks mark code and blank lines part the paragraphs. */
export function Prose({ text }: { text: string }) {
  return text.split(/\n{2,}/).map((paragraph, number) => (
    <span key={number} className="prose">
      {paragraph.split("`").map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part))}
    </span>
  ));
}

/** Leads to it on the canvas, as long as it is there. */
export function CanvasLink({ kind, name, children = name }: { kind: Kind; name: string; children?: string }) {
  const { path, graph } = useFlow();
  return graph[kind].has(name) ? (
    <a className="name" href={to.flow(path.vhost, path.name, { [kind.slice(0, -1)]: name })}>
      {children}
    </a>
  ) : (
    <span className="name">{children}</span>
  );
}

const EVENT_TONES: Record<string, Tone> = {
  CREATE: "good",
  RECEIVE: "good",
  SEND: "info",
  REPLAY: "info",
  EXPIRE: "warn",
};

export function EventBadge({ type, output }: { type: string; output?: string | null }) {
  return <Badge tone={output === "failure" ? "bad" : EVENT_TONES[type]}>{type}</Badge>;
}
