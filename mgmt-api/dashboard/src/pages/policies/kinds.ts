import { useCan } from "../../app/session";
import { plural } from "../../lib/format";
import type { Known } from "../../ui/pairs/entries";
import { OPERATOR_POLICY_KEYS, POLICY_KEYS, STREAM_KEYS } from "../../ui/pairs/known";

/** As in their routes. */
export type Kind = keyof typeof KINDS;

export const KINDS = {
  policies: {
    title: "Policies",
    noun: "policy",
    one: "a policy",
    role: "policymaker",
    keys: POLICY_KEYS,
    lead: "A policy gives settings to every queue or exchange whose name matches. Of several, the highest priority wins.",
  },
  "operator-policies": {
    title: "Operator policies",
    noun: "operator policy",
    one: "an operator policy",
    role: "administrator",
    keys: OPERATOR_POLICY_KEYS,
    lead: "An operator policy bounds what applications and policies ask for. Of two limits, the lower one holds.",
  },
} as const;

export const APPLY_TO = [
  ["all", "Queues and exchanges"],
  ["queues", "Queues"],
  ["classic_queues", "Classic queues"],
  ["quorum_queues", "Quorum queues"],
  ["streams", "Streams"],
  ["exchanges", "Exchanges"],
] as const;

/** A policy with a key that streams lack passes them by, so one for streams is offered only theirs. */
export function keysFor(kind: Kind, applyTo: string): Known[] {
  const { keys } = KINDS[kind];
  return applyTo === "streams" ? STREAM_KEYS.filter((it) => keys.some(({ key }) => key === it.key)) : keys;
}

export const applyToText = (value: string): string => APPLY_TO.find(([name]) => name === value)?.[1] ?? value;

export const useMayEdit = (kind: Kind): boolean => useCan(KINDS[kind].role);

/** So many of what a policy applies to. */
export function objectsText(amount: number, applyTo: string): string {
  if (applyTo === "all") return plural(amount, "queue or exchange", "queues and exchanges");
  return plural(amount, { exchanges: "exchange", streams: "stream" }[applyTo] ?? "queue");
}
