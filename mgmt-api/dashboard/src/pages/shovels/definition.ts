// A shovel's parameter, as the fields in which it is edited.

import type { Table } from "../../api/types";
import { parseJson, plain } from "../../lib/json";
import type { Form } from "../../ui/fields";
import type { Known } from "../../ui/pairs/entries";
import { pairsIn } from "../../ui/pairs/PairsEditor";

export type End = "src" | "dest";

const ENDS = ["src", "dest"] as const;
const PARTS = ["uri", "queue", "exchange", "exchange-key"];
const OWN_FIELDS = ENDS.flatMap((end) => PARTS.map((part) => `${end}-${part}`));

export const OTHER_KEYS: Known[] = [
  {
    key: "src-prefetch-count",
    type: "number",
    offer: "Prefetch",
    hint: "How many messages may be under way. The default is 1000.",
  },
  {
    key: "src-delete-after",
    type: "text",
    offer: "Stop when empty",
    choices: ["queue-length", "never"],
    hint: "With queue-length, the shovel deletes itself once it has moved what was ready at its start.",
  },
  { key: "reconnect-delay", type: "number", hint: "The seconds between two attempts to connect." },
  { key: "dest-add-forward-headers", type: "boolean", choices: ["true"], hint: "Adds the header x-shovelled." },
  { key: "dest-publish-properties", type: "json", hint: 'Properties to overwrite, such as {"delivery_mode": 2}.' },
  ...ENDS.map((end): Known => ({
    key: `${end}-queue-args`,
    type: "json",
    hint: "The arguments for a queue that has to be declared.",
  })),
];

export const otherKeysOf = (value: Table): Table =>
  Object.fromEntries(Object.entries(value).filter(([key]) => !OWN_FIELDS.includes(key)));

export const fieldOf = (value: Table, key: string): string | undefined =>
  key in value ? plain(value[key]) : undefined;

/** An empty exchange is the default one, but an empty key stands for the message's own, unless it was stored so. */
export function valueIn(form: Form): Table {
  if (!form.flag("stored")) throw new Error("The shovel’s definition has not loaded yet.");
  const [value, stored] = [pairsIn(form, "others"), parseJson(form.text("stored")) as Table];
  for (const end of ENDS) {
    const [uri, kind, key] = [
      form.text(`${end}-uri`).trim(),
      form.text(`${end}-kind`),
      form.text(`${end}-exchange-key`),
    ];
    value[`${end}-uri`] = uri.startsWith("[") ? parseJson(uri) : uri;
    if (kind) value[`${end}-${kind}`] = form.text(`${end}-name`);
    if (kind !== "queue" && (key || end === "src" || stored[`${end}-exchange-key`] === ""))
      value[`${end}-exchange-key`] = key;
  }
  return value;
}

export const localUri = (vhost: string): string => (vhost === "/" ? "amqp://" : `amqp:///${encodeURIComponent(vhost)}`);
