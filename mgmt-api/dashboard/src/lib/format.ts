export const UNKNOWN = "–";

type Maybe = number | null | undefined;

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const oneDecimal = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const dateAndTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export const count = (value: Maybe): string => (value == null ? UNKNOWN : whole.format(value));
export const compact = (value: number): string => short.format(value);
export const moment = (millis: number): string => dateAndTime.format(millis);
export const yesNo = (value: boolean): string => (value ? "Yes" : "No");

export function rate(value: Maybe): string {
  return value == null ? UNKNOWN : `${(Math.abs(value) < 100 ? oneDecimal : whole).format(value)}/s`;
}

export function bytes(value: Maybe): string {
  if (value == null) return UNKNOWN;
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(Math.abs(value), 1)) / 10), units.length - 1);
  const scaled = value / 1024 ** power;
  return `${(power > 0 && scaled < 100 ? oneDecimal : whole).format(scaled)} ${units[power]}`;
}

export const byteRate = (value: Maybe): string => (value == null ? UNKNOWN : `${bytes(value)}/s`);

/** In its two largest units. */
export function duration(millis: number): string {
  if (millis < 1000) return `${Math.max(0, Math.round(millis))} ms`;
  const seconds = Math.floor(millis / 1000);
  const parts = [
    [Math.floor(seconds / 86400), "d"],
    [Math.floor(seconds / 3600) % 24, "h"],
    [Math.floor(seconds / 60) % 60, "min"],
    [seconds % 60, "s"],
  ] as const;
  const first = parts.findIndex(([amount]) => amount > 0);
  const shown = parts.slice(first, first + 2).filter(([amount]) => amount > 0);
  return shown.map((part) => part.join(" ")).join(" ");
}

export function plural(amount: number, one: string, many = `${one}s`): string {
  return `${count(amount)} ${amount === 1 ? one : many}`;
}

/** Such as "In sync" for `in_sync`. */
export function words(identifier: string): string {
  return identifier.charAt(0).toUpperCase() + identifier.slice(1).replaceAll("_", " ");
}

/** Without the host, where that tells the nodes apart no better. */
export function shortNodeName(name: string, all: string[]): string {
  const [own = name] = name.split("@");
  return all.some((other) => other !== name && other.startsWith(`${own}@`)) ? name : own;
}
