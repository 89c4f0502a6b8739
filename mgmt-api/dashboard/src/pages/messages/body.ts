// A message's bytes as text, as JSON and as a hex dump.

export type Bytes = Uint8Array<ArrayBuffer>;

export function fromBase64(text: string): Bytes {
  const binary = atob(text);
  return new Uint8Array(binary.length).map((_, index) => binary.charCodeAt(index));
}

/** `undefined` unless it is UTF-8 without odd control characters. A body that is cut may end within a character. */
export function asText(bytes: Bytes, isCut: boolean): string | undefined {
  try {
    const text = new TextDecoder("utf-8", { fatal: true }).decode(bytes, { stream: isCut });
    return /[^\P{Cc}\t\n\r]/u.test(text) ? undefined : text;
  } catch {
    return undefined;
  }
}

export interface Token {
  kind: "key" | "string" | "literal" | "mark";
  text: string;
}

const TOKENS = /"[^"\\]*(?:\\.[^"\\]*)*"|{\s*}|\[\s*]|[{}[\],:]|[^\s{}[\],:"]+/g;
/** Deeper levels are not indented further, or the text would grow with the square of the depth. */
const MOST_LEVELS = 24;

/** Indented. It is not parsed and written again, which would round large numbers and reorder or merge keys. */
export function asJson(text: string): Token[] | undefined {
  try {
    JSON.parse(text);
  } catch {
    return undefined;
  }
  const parts = text.match(TOKENS) ?? [];
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.min(depth, MOST_LEVELS))}`;
  return parts.map((part, index): Token => {
    if (part.startsWith('"')) return { kind: parts[index + 1] === ":" ? "key" : "string", text: part };
    if (part === "{" || part === "[") {
      depth += 1;
      return { kind: "mark", text: part + newLine() };
    }
    if (part === "}" || part === "]") {
      depth -= 1;
      return { kind: "mark", text: newLine() + part };
    }
    if (part === "," || part === ":") return { kind: "mark", text: part + (part === "," ? newLine() : " ") };
    return { kind: "literal", text: part.replace(/\s/g, "") };
  });
}

export const hexOf = (bytes: Bytes): string =>
  Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join(" ");

export const PREVIEW_BYTES = 120;

/** Of a payload in base64, which may be cut. */
export function previewOf({ payload, payload_bytes: size }: { payload: string; payload_bytes: number }): string {
  const content = fromBase64(payload);
  return asText(content, content.length < size) ?? hexOf(content);
}

export function asHexDump(bytes: Bytes): string {
  const lines = Array.from({ length: Math.ceil(bytes.length / 16) }, (_, line) => {
    const row = bytes.subarray(16 * line, 16 * line + 16);
    const letters = String.fromCharCode(...row.map((byte) => (byte >= 32 && byte < 127 ? byte : 46)));
    return `${(16 * line).toString(16).padStart(6, "0")}  ${hexOf(row).padEnd(47)}  ${letters}`;
  });
  return lines.join("\n");
}
