// Shows each edit at once, saves them one after another, and remembers them for undoing.

import { useMemo } from "react";

import { api, ApiError } from "../../../api/client";
import { queryClient, refreshAll, useAnswer } from "../../../api/queries";
import type { Answer } from "../../../api/types";
import { createStore } from "../../../lib/store";
import { applied, type Change, changesBetween, clashesOf, isMove, reversed } from "./changes";
import { documentOf, type Graph, graphOf } from "./graph";
import { placed } from "./layout";
import { parseInOrder } from "./order";
import { runningIn } from "./status";

const FLOW_ROUTE = "/api/flows/{vhost}/{name}";
export type Stored = Answer<"get", typeof FLOW_ROUTE>;

export interface FlowPath {
  vhost: string;
  name: string;
}

interface Step {
  /** Such as "Delete log". */
  label: string;
  changes: Change[];
}

export interface Question {
  kind: "clash" | "stop" | "discard";
  step: string;
  reasons: string[];
  answer: (goesAhead: boolean) => void;
}

/** The user has chosen not to go on, and needs no telling. */
export class Declined extends Error {}

const MOST_STEPS = 100;
/** Of losing the race against other writers. */
const MOST_TRIES = 5;

const hasStatus = (error: unknown, status: number): error is ApiError =>
  error instanceof ApiError && error.status === status;

export const withSteps = (graph: Graph, steps: Step[]): Graph =>
  steps.reduce((it, step) => applied(it, step.changes), graph);

const keyOf = (path: FlowPath) => [FLOW_ROUTE, path];

/** The cache holds it as text, since it would copy an object, and lose the order of its keys. */
export function useStored(path: FlowPath) {
  const { data, error } = useAnswer(keyOf(path), (signal) => api.text(FLOW_ROUTE, { path, signal }));
  return { data: useMemo(() => (data ? (parseInOrder(data) as Stored) : undefined), [data]), error };
}

export class Editor {
  /** Those that are shown, and not saved yet. */
  readonly pending = createStore<Step[]>([]);
  readonly done = createStore<Step[]>([]);
  readonly undone = createStore<Step[]>([]);
  readonly question = createStore<Question | undefined>(undefined);
  #turn: Promise<unknown> = Promise.resolve();
  #isWatched = false;

  constructor(readonly path: FlowPath) {}

  /** While its page is open, there is someone to ask. Returns what ends that. */
  watch(): () => void {
    const warn = (event: Event) => this.pending.get().length > 0 && event.preventDefault();
    this.#isWatched = true;
    addEventListener("beforeunload", warn);
    return () => {
      this.#isWatched = false;
      this.question.get()?.answer(false);
      removeEventListener("beforeunload", warn);
    };
  }

  /** `seen` is the graph from which the user set out, with only the positions that are stored. */
  edit(label: string, seen: Graph, change: (graph: Graph) => Graph): Promise<void> {
    const step = { label, changes: changesBetween(seen, change(placed(seen))) };
    if (step.changes.length === 0) return Promise.resolve();
    this.pending.set([...this.pending.get(), step]);
    return this.inTurn(async () => {
      const saved = await this.#save(step);
      this.done.set([...this.done.get().slice(1 - MOST_STEPS), saved]);
      this.undone.set([]);
    });
  }

  undo = () => this.#revert(this.done, this.undone);
  redo = () => this.#revert(this.undone, this.done);

  /** After the edits that are under way. */
  inTurn<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#turn.then(work);
    this.#turn = result.catch(() => {});
    return result;
  }

  #revert(from: Editor["done"], to: Editor["done"]): Promise<void> {
    return this.inTurn(async () => {
      const last = from.get().at(-1);
      if (!last) return;
      const step = { label: last.label, changes: reversed(last.changes) };
      this.pending.set([step, ...this.pending.get()]);
      const saved = await this.#save(step);
      from.set(from.get().slice(0, -1));
      to.set([...to.get(), saved]);
    });
  }

  async #ask(kind: Question["kind"], { label }: Step, reasons: string[]): Promise<void> {
    const goesAhead =
      this.#isWatched && (await new Promise((answer) => this.question.set({ kind, step: label, reasons, answer })));
    this.question.set(undefined);
    if (!goesAhead)
      throw this.#isWatched ? new Declined() : new Error(`“${label}” was not saved. ${reasons.join(" ")}`);
  }

  get #key() {
    return ["api", ...keyOf(this.path)];
  }

  async #renew(): Promise<Stored> {
    const text = await api.text(FLOW_ROUTE, { path: this.path });
    // An answer that is on its way may be older.
    await queryClient.cancelQueries({ queryKey: this.#key });
    queryClient.setQueryData(this.#key, text);
    return parseInOrder(text) as Stored;
  }

  /** Returns the step as the node has stored it, in its spelling and without secrets. */
  async #save(step: Step): Promise<Step> {
    try {
      const { before, revision } = await this.#put(step);
      // It is saved, also if the node goes away just now.
      const after = await this.#renew().catch(() => undefined);
      return after?.revision === revision
        ? { ...step, changes: changesBetween(before, graphOf(after.document)) }
        : step;
    } finally {
      this.pending.set(this.pending.get().filter((other) => other !== step));
      refreshAll();
    }
  }

  /** Those that run, and that the document would leave invalid or remove. Disabling one says as much itself. */
  async #stoppedBy(graph: Graph, revision: number): Promise<string[]> {
    const running = runningIn(this.path);
    if (running.length === 0) return [];
    const query = { revision, draft: true, discard: true, dry_run: true };
    const answer = await api.put(FLOW_ROUTE, { path: this.path, query, body: documentOf(graph) });
    const problems = new Map(Object.entries(answer.problems));
    return running.flatMap((name) => {
      const [component, causes] = [graph.components.get(name), problems.get(name)];
      if (!component) return `${name} would be gone.`;
      return causes && !component.disabled ? `${name}: ${causes.join("; ")}.` : [];
    });
  }

  async #put(step: Step): Promise<{ before: Graph; revision: number }> {
    const known = queryClient.getQueryData<string>(this.#key);
    let stored = known ? (parseInOrder(known) as Stored) : await this.#renew();
    const accepted = new Set<string>();
    const confirm = async (kind: Question["kind"], reasons: string[]) => {
      if (reasons.some((reason) => !accepted.has(reason))) await this.#ask(kind, step, reasons);
      reasons.forEach((reason) => accepted.add(reason));
    };
    for (let [tries, discard] = [1, false]; ; tries += 1) {
      const before = graphOf(stored.document);
      const after = applied(before, step.changes);
      try {
        await confirm("clash", clashesOf(before, step.changes));
        if (!step.changes.every(isMove)) await confirm("stop", await this.#stoppedBy(after, stored.revision));
        const query = { revision: stored.revision, draft: true, discard };
        const { revision } = await api.put(FLOW_ROUTE, { path: this.path, query, body: documentOf(after) });
        return { before, revision };
      } catch (error) {
        if (hasStatus(error, 412) && !discard) {
          await this.#ask("discard", step, [error.message]);
          discard = true;
        } else if (hasStatus(error, 409) && tries < MOST_TRIES) {
          // The consent was for the messages of another revision.
          [stored, discard] = [await this.#renew(), false];
        } else if (hasStatus(error, 400)) {
          // The user has seen no JSON that a place in it could help with.
          throw new Error(error.message.replace(/ at line \d+ column \d+$/, ""), { cause: error });
        } else throw error;
      }
    }
  }
}
