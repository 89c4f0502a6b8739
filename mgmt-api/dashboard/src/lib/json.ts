// Headers and arguments hold 64-bit integers, which a double would round. Browsers that cannot see a number's source
// text round them all the same.

const { rawJSON } = JSON as { rawJSON?: (text: string) => unknown };

export function parseJson(text: string): unknown {
  return JSON.parse(text, (_, value: unknown, context?: { source?: string }) => {
    const isRounded =
      typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source ?? "");
    return isRounded ? BigInt(context!.source!) : value;
  });
}

export function toJson(value: unknown, indent?: number): string {
  return JSON.stringify(
    value,
    (_, part: unknown) => (typeof part === "bigint" ? rawJSON!(String(part)) : part),
    indent,
  );
}

/** Text as it is, and anything else as JSON. */
export function plain(value: unknown): string {
  return typeof value === "string" ? value : toJson(value);
}
