import { Search as SearchIcon } from "lucide-react";
import { type KeyboardEvent, useEffect, useRef, useState } from "react";

import { useGet } from "../api/queries";

import type { Schemas } from "../api/types";
import { words } from "../lib/format";
import { to } from "../lib/links";
import { go, href } from "../lib/location";
import { useSettled } from "../lib/useSettled";
import { isOpenTo, SECTIONS } from "./sections";
import { can, type User, useUser } from "./session";

interface Result {
  kind: string;
  label: string;
  vhost?: string | null;
  target: string;
}

function targetOf({ kind, name, ...match }: Schemas["Match"], user: User): string {
  const vhost = match.vhost ?? "";
  switch (kind) {
    case "queue":
    case "stream":
    case "exchange":
    case "flow":
    case "policy":
    case "shovel":
      return to[kind](vhost, name);
    case "flow_component":
      return to.flow(vhost, name, { component: match.label ?? undefined });
    case "operator_policy":
      return to.operatorPolicy(vhost, name);
    case "binding":
      return to.exchange(vhost, name);
    case "consumer":
      return to.channel(name);
    case "vhost":
      return can(user, "administrator") ? to.vhost(name) : to.queues({ vhost: name });
    default:
      return to[kind](name);
  }
}

function useResults(typed: string) {
  const [user, text] = [useUser(), useSettled(typed)];
  const found = useGet("/api/search", { query: { text } }, { enabled: text !== "", live: false, keep: true });
  const pages = SECTIONS.filter((it) => isOpenTo(user, it) && it.label.toLowerCase().startsWith(typed.toLowerCase()));
  const matches = (typed && text && found.data) || [];
  const results: Result[] = [
    ...pages.map((page) => ({ kind: "Page", label: page.label, target: href([page.paths[0]]) })),
    ...matches.map((match) => ({
      kind: match.kind === "vhost" ? "Virtual host" : words(match.kind),
      label: match.kind === "flow_component" ? `${match.name}: ${match.label}` : (match.label ?? match.name),
      vhost: match.vhost,
      target: targetOf(match, user),
    })),
  ];
  const isCurrent = typed === "" || (text === typed && !found.isPlaceholderData && !found.isPending);
  return { results, isCurrent, error: found.error };
}

function useShortcut(focus: () => void) {
  useEffect(() => {
    const onKey = (event: globalThis.KeyboardEvent) => {
      const isTyping = (event.target as Element).closest("input, textarea, select, dialog");
      if (event.key === "k" ? event.ctrlKey || event.metaKey : event.key === "/" && !isTyping) {
        event.preventDefault();
        focus();
      }
    };
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  });
}

export function Search() {
  const input = useRef<HTMLInputElement>(null);
  const [typed, setTyped] = useState("");
  const [isOpen, setOpen] = useState(false);
  const [active, setActive] = useState(0);
  // Enter was pressed before the results came.
  const isAhead = useRef(false);
  const { results, isCurrent, error } = useResults(typed.trim());

  useShortcut(() => input.current?.focus());

  function choose(result?: Result) {
    isAhead.current = false;
    if (!result) return;
    go(result.target);
    setTyped("");
    input.current?.blur();
  }

  useEffect(() => {
    if (isAhead.current && isCurrent) choose(results[0]);
  });

  function onKeyDown(event: KeyboardEvent) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step && results.length > 0) {
      event.preventDefault();
      const next = (active + step + results.length) % results.length;
      setActive(next);
      document.getElementById(`result-${next}`)?.scrollIntoView({ block: "nearest" });
    } else if (event.key === "Enter") {
      if (isCurrent) choose(results[active]);
      else isAhead.current = true;
    } else if (event.key === "Escape") {
      setTyped("");
      input.current?.blur();
    }
  }

  return (
    <div className="search">
      <SearchIcon />
      <input
        ref={input}
        role="combobox"
        aria-label="Search"
        aria-controls="results"
        aria-expanded={isOpen}
        aria-activedescendant={isOpen && results[active] ? `result-${active}` : undefined}
        placeholder="Search queues, streams, exchanges, flows, clients…"
        autoComplete="off"
        spellCheck={false}
        maxLength={255}
        value={typed}
        onChange={(event) => {
          setTyped(event.target.value);
          setActive(0);
        }}
        onFocus={() => {
          setOpen(true);
          setActive(0);
        }}
        onBlur={() => setOpen(false)}
        onKeyDown={onKeyDown}
      />
      <kbd className="wide-only">/</kbd>
      <div className="results" hidden={!isOpen} tabIndex={-1}>
        <div id="results" role="listbox" aria-label="Results">
          {results.map((result, index) => (
            <div
              key={index}
              id={`result-${index}`}
              role="option"
              tabIndex={-1}
              aria-selected={index === active}
              onMouseMove={() => setActive(index)}
              onMouseDown={(event) => {
                event.preventDefault();
                choose(result);
              }}
            >
              <span className="clipped name">{result.label}</span>
              {result.vhost && result.vhost !== "/" && <small className="clipped">in {result.vhost}</small>}
              <span className="badge">{result.kind}</span>
            </div>
          ))}
        </div>
        {results.length === 0 && <output>{error?.message ?? (isCurrent ? "Nothing matches." : "Searching…")}</output>}
      </div>
    </div>
  );
}
