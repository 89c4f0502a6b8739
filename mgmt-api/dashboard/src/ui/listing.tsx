// A list that the node filters, sorts and pages, with all of that in the URL.

import { X } from "lucide-react";
import { type ReactNode, useEffect, useState } from "react";

import { ApiError } from "../api/client";
import type { Query } from "../api/queries";
import { useVhostNames } from "../api/shared";
import type { Page } from "../api/types";
import { count } from "../lib/format";
import { setParams, useParam, usePlace } from "../lib/location";
import { useSettled } from "../lib/useSettled";
import { useStore } from "../lib/store";
import { isAsking } from "./Dialog";
import { type Choices, Options } from "./fields";
import { Empty, Loaded, Notice } from "./states";
import { PageButton } from "./PageButton";
import { type Column, type Columns, type Order, Table } from "./Table";

interface Defaults {
  /** `name` looks at names alone, and `search` at every text. */
  by?: "name" | "search";
  pageSize?: number;
  /** Tells its parameters from those of another list in the same view. */
  prefix?: string;
}

export type Listing = ReturnType<typeof useListing>;

export function useListing({ by = "name", pageSize = 50, prefix = "" }: Defaults = {}) {
  const { params } = usePlace();
  const get = (name: string) => params.get(prefix + name) || undefined;
  const set = (changes: Record<string, string | number | undefined>) => {
    const all = Object.entries({ page: undefined, ...changes });
    setParams(Object.fromEntries(all.map(([name, value]) => [prefix + name, value])));
  };
  const typed = get(by) ?? "";
  const text = useSettled(typed);
  const order: Order = {
    field: get("sort"),
    isReversed: get("reverse") !== undefined,
    set: (sort, isReversed) => set({ sort, reverse: isReversed ? "true" : undefined }),
  };
  const query = {
    page: Math.max(1, Math.floor(Number(get("page"))) || 1),
    page_size: pageSize,
    sort: order.field,
    sort_reverse: order.isReversed,
    use_regex: get("regex") !== undefined,
    [by]: text,
  };
  return { query, order, typed, by, get, set };
}

export function TextFilter({ listing, label }: { listing: Listing; label: string }) {
  const isRegex = listing.query.use_regex;
  return (
    <div className="filter">
      <input
        type="search"
        aria-label={label}
        placeholder={label}
        spellCheck={false}
        value={listing.typed}
        onChange={(event) => listing.set({ [listing.by]: event.target.value })}
      />
      {listing.by === "name" && (
        <button
          aria-label="Regular expression"
          title="Regular expression"
          aria-pressed={isRegex}
          onClick={() => listing.set({ regex: isRegex ? undefined : "true" })}
        >
          .*
        </button>
      )}
    </div>
  );
}

interface ChoiceFilterProps {
  listing: Listing;
  name: string;
  /** The label of no choice. */
  all: string;
  choices: Choices;
}

export function ChoiceFilter({ listing, name, all, choices }: ChoiceFilterProps) {
  return (
    <select
      aria-label={all}
      value={listing.get(name) ?? ""}
      onChange={(event) => listing.set({ [name]: event.target.value })}
    >
      <Options of={[["", all], ...choices]} />
    </select>
  );
}

/** A filter that only links set. */
export function Chip({ listing, name, label }: { listing: Listing; name: string; label: string }) {
  const value = listing.get(name);
  return (
    value && (
      <button title="Remove this filter" onClick={() => listing.set({ [name]: undefined })}>
        {label}: {value} <X />
      </button>
    )
  );
}

export function VhostFilter({ listing }: { listing: Listing }) {
  const [names, chosen] = [useVhostNames(), listing.get("vhost")];
  const choices = chosen && !names.includes(chosen) ? [...names, chosen] : names;
  return (
    choices.length > 1 && <ChoiceFilter listing={listing} name="vhost" all="All virtual hosts" choices={choices} />
  );
}

/** Only where it tells rows apart. */
export function useVhostColumn<Row>(vhostOf: (row: Row) => string, sort = "vhost"): Column<Row> | false {
  const [hasSeveral, isChosen] = [useVhostNames().length > 1, useParam("vhost") !== undefined];
  return hasSeveral && !isChosen && { header: "Virtual host", sort, cell: vhostOf, minor: true };
}

interface ListProps<Row> {
  label: string;
  listing: Listing;
  query: Query<Page<Row>>;
  columns: Columns<Row>;
  keyOf: (row: Row) => unknown[];
  filters?: ReactNode;
  /** What to say if there are none at all. */
  empty: ReactNode;
  /** By more than its text. */
  isFiltered?: boolean;
}

/** A row that left the page would take its dialog along. */
function useHeldWhileAsking<T>(value: T): T {
  const [held, setHeld] = useState(value);
  const isHolding = useStore(isAsking) && held !== undefined;
  if (!isHolding && held !== value) setHeld(value);
  return isHolding ? held : value;
}

export function List<Row>({ label, listing, query, columns, keyOf, filters, empty, isFiltered }: ListProps<Row>) {
  const isPastTheEnd = query.error instanceof ApiError && query.error.kind === "page_out_of_range";
  useEffect(() => {
    if (isPastTheEnd) listing.set({});
  });
  const page = useHeldWhileAsking(query.data);
  const noMatch = <Empty title="Nothing matches">Change the filters to see more.</Empty>;
  return (
    <>
      {filters && <div className="toolbar">{filters}</div>}
      {page?.missing && (
        <Notice tone="warn">
          {page.missing.join(" and ")} did not answer, so what only {page.missing.length > 1 ? "they know" : "it knows"}{" "}
          is missing here.
        </Notice>
      )}
      <Loaded query={{ data: page, error: query.error }}>
        {(shown) =>
          shown.items.length > 0 ? (
            <>
              <Table label={label} rows={shown.items} columns={columns} keyOf={keyOf} order={listing.order} />
              <Pager page={shown} turnTo={(number) => listing.set({ page: number > 1 ? number : undefined })} />
            </>
          ) : isFiltered || shown.total_count > 0 ? (
            noMatch
          ) : (
            empty
          )
        }
      </Loaded>
    </>
  );
}

function Pager({ page, turnTo }: { page: Page<unknown>; turnTo: (number: number) => void }) {
  const first = (page.page - 1) * page.page_size + 1;
  if (page.page_count <= 1) return null;
  return (
    <div className="pager">
      <span>
        {count(first)}–{count(first + page.items.length - 1)} of {count(page.filtered_count)}
      </span>
      <PageButton to="previous" disabled={page.page <= 1} onClick={() => turnTo(page.page - 1)} />
      <select aria-label="Page" value={page.page} onChange={(event) => turnTo(Number(event.target.value))}>
        <Options of={Array.from({ length: page.page_count }, (_, index) => String(index + 1))} />
      </select>
      <PageButton to="next" disabled={page.page >= page.page_count} onClick={() => turnTo(page.page + 1)} />
    </div>
  );
}

/** What a list of things that belong to a virtual host is filtered by. */
export function NameFilters({ listing }: { listing: ReturnType<typeof useListing> }) {
  return (
    <>
      <TextFilter listing={listing} label="Filter by name" />
      <VhostFilter listing={listing} />
    </>
  );
}

/** Follows a name on a screen that is too narrow for the column of virtual hosts. */
export function VhostNote({ vhost }: { vhost: string }) {
  return vhost !== "/" && <small className="narrow-only name">in {vhost}</small>;
}
