// How a stream and its partitions show wherever they do.

import type { Schemas } from "../../api/types";
import { bytes, count, moment, plural, UNKNOWN } from "../../lib/format";
import { to } from "../../lib/links";
import { useParam } from "../../lib/location";
import { Badge, type Stat, Status } from "../../ui/figures";
import { stateOf } from "../queues/parts";

export type Stream = Schemas["Stream"];
export type Partition = Schemas["Partition"];
export type Counts = Partial<Schemas["StreamCounts"]>;

export const pathOf = ({ vhost, name }: Stream) => ({ vhost, name });

/** Only a partition's leader knows its counts and positions. */
export const isCounted = ({ records }: Stream): boolean => records !== undefined;

export const compacts = ({ settings }: Partition): boolean => settings["stream-cleanup-policy"].includes("compact");

/** The one that the URL names, or else the first. */
export function usePartition({ partitions }: Stream): Partition {
  const wanted = useParam("partition");
  return partitions.find(({ name }) => name === wanted) ?? partitions[0]!;
}

export function StreamLink({ stream: { vhost, name } }: { stream: Stream }) {
  return (
    <a className="name" href={to.stream(vhost, name)}>
      {name}
    </a>
  );
}

/** That of the partition which is worst off. */
export function StreamStatus({ stream }: { stream: Stream }) {
  const [states, order] = [stream.partitions.map(stateOf), ["bad", "warn", "info", "good"]];
  const [tone, text] = states.sort(([a], [b]) => order.indexOf(a) - order.indexOf(b))[0] ?? ["warn", "No partitions"];
  return <Status tone={tone}>{text}</Status>;
}

export function StreamTraits({ stream: { partitions } }: { stream: Stream }) {
  const codecs = new Set(partitions.map(({ settings }) => settings["stream-compression"]));
  codecs.delete("none");
  return (
    <>
      {partitions.some(compacts) && <Badge title="Older records of a key are removed">compacted</Badge>}
      {codecs.size > 0 && <Badge title="It is stored compressed">{[...codecs].join(", ")}</Badge>}
    </>
  );
}

/** Such as "3", or "2–3" if its partitions differ. */
export function replicasText({ partitions }: Stream): string {
  const amounts = partitions.map(({ members }) => members.length);
  if (amounts.length === 0) return UNKNOWN;
  return [...new Set([Math.min(...amounts), Math.max(...amounts)])].join("–");
}

export const AGE_UNITS: Record<string, string> = {
  s: "second",
  m: "minute",
  h: "hour",
  D: "day",
  M: "month",
  Y: "year",
};

/** Such as 7 and D. */
export const splitAge = (age: string): [string, string] => [age.slice(0, -1), age.slice(-1)];

function ageText(age: string): string {
  const [amount, unit] = splitAge(age);
  return plural(Number(amount), AGE_UNITS[unit] ?? unit);
}

export function retentionText({ settings }: Partition): string {
  if (settings["stream-cleanup-policy"] === "compact") return "Each key’s newest";
  const { "max-age": age, "max-length-bytes": size } = settings;
  return [age && ageText(age), size != null && bytes(size)].filter(Boolean).join(", ") || "Everything";
}

export function ratioText({ raw_bytes: raw, stored_bytes: stored }: Counts): string {
  return raw && stored ? `${(raw / stored).toFixed(1)}×` : UNKNOWN;
}

export function offsetsText({ first_offset: first, next_offset: next }: Counts): string {
  return first === undefined || next === undefined || first >= next ? UNKNOWN : `${first} to ${next - 1}`;
}

export function Cleaning({ of: { is_cleaning, last_cleaned_at: last } }: { of: Counts }) {
  if (is_cleaning === undefined) return UNKNOWN;
  if (is_cleaning) return <Status tone="info">Cleaning now</Status>;
  return last == null ? <span className="faint">Not yet</span> : moment(last);
}

export function sizeStats(counts: Counts, records: string): Stat[] {
  return [
    { label: "Records", value: count(counts.records), target: records },
    { label: "Stored", value: bytes(counts.stored_bytes) },
    { label: "Uncompressed", value: bytes(counts.raw_bytes) },
    { label: "Compression", value: ratioText(counts) },
  ];
}
