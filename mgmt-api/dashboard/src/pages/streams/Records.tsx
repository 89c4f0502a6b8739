// It asks again only when told to, so that rows stay still while they are read.

import { useMutation } from "@tanstack/react-query";
import { ChevronFirst, ChevronLast, ChevronLeft, ChevronRight, type LucideIcon, RefreshCw } from "lucide-react";
import { useEffect, useRef } from "react";

import { api } from "../../api/client";
import { refreshAll, useGet } from "../../api/queries";
import type { Answer } from "../../api/types";
import { moment } from "../../lib/format";
import { go, hrefHere, type Params, useParam } from "../../lib/location";
import { Field, Form, Options, submitted } from "../../ui/fields";
import { Badge } from "../../ui/figures";
import { Card } from "../../ui/Page";
import { Empty, Loaded } from "../../ui/states";
import { Table } from "../../ui/Table";
import { toast } from "../../ui/toasts";
import { PREVIEW_BYTES, previewOf } from "../messages/body";
import { PAGE_SIZE, pageBefore } from "./paging";
import { offsetsText, type Partition, pathOf, type Stream, usePartition } from "./parts";
import { keyOf, LatestValue, RECORDS, RecordView, type Search, type StreamRecord } from "./RecordView";
import { isOffset, StartField, startIn } from "./StartField";

type Found = Answer<"get", typeof RECORDS>;

/** With a step in the history, so that the browser's Back leads to the records before. */
function seek(changes: Params): void {
  const target = hrefHere({ record: undefined, ...changes });
  if (target === location.hash) refreshAll();
  else go(target);
}

export function Records({ stream }: { stream: Stream }) {
  const [from, key, opened, chosen] = [useParam("from"), useParam("key"), useParam("record"), usePartition(stream)];
  // Publishers choose the partition, and need not choose the one that the key's hash gives.
  const partition = useParam("partition") === chosen.name ? chosen.name : undefined;
  const search: Search = { partition, key, key_encoding: useParam("key_encoding") === "base64" ? "base64" : undefined };
  const query = {
    ...search,
    ...(!key && { partition: chosen.name }),
    from,
    count: PAGE_SIZE + 1,
    encoding: "base64",
    truncate: PREVIEW_BYTES,
  } as const;
  const found = useGet(RECORDS, { path: pathOf(stream), query }, { live: false, keep: true });
  const read = stream.partitions.find(({ name }) => name === found.data?.partition) ?? chosen;
  const records = found.data?.records.slice(0, PAGE_SIZE) ?? [];
  const isLatest = opened === "latest" && key !== undefined;
  const shown = isLatest ? undefined : opened && isOffset(opened) ? Number(opened) : records[0]?.offset;

  const detail = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (opened) detail.current?.scrollIntoView({ block: "nearest" });
  }, [opened]);

  return (
    <>
      <Card>
        <Seeker
          key={JSON.stringify([search, from])}
          stream={stream}
          initial={{ ...search, from }}
          isBusy={found.isFetching}
        />
      </Card>
      <div className={isLatest || shown !== undefined ? "browser" : undefined}>
        <Card>
          <Loaded query={found}>
            {(page) => (
              <>
                {records.length > 0 ? (
                  <RecordTable records={records} shown={shown} />
                ) : (
                  <Empty title={`There are no records${key ? " with this key" : ""}${from ? " from there on" : ""}`} />
                )}
                <Pager stream={stream} partition={read} page={page} from={from} isKeyed={key !== undefined} />
              </>
            )}
          </Loaded>
        </Card>
        <div ref={detail}>
          {isLatest && <LatestValue stream={stream} search={{ ...search, key }} />}
          {shown !== undefined && <RecordView title="Record" stream={stream} partition={read.name} offset={shown} />}
        </div>
      </div>
    </>
  );
}

interface SeekerProps {
  stream: Stream;
  initial: Search & { from?: string };
  isBusy: boolean;
}

function Seeker({ stream: { partitions }, initial, isBusy }: SeekerProps) {
  const keyInput = useRef<HTMLInputElement>(null);
  function searchIn(form: Form) {
    const key = form.text("key");
    return { partition: form.text("partition"), key, key_encoding: key ? initial.key_encoding : undefined };
  }
  function show(form: Form) {
    const from = startIn(form);
    seek({ ...searchIn(form), from: from === "first" ? undefined : from });
  }
  function lookUp() {
    const search = searchIn(new Form(new FormData(keyInput.current!.form!)));
    if (search.key) seek({ ...search, from: undefined, record: "latest" });
    else keyInput.current!.focus();
  }
  return (
    <form className="seeker" aria-label="Find records" onSubmit={submitted(show)}>
      {partitions.length > 1 && (
        <Field label="Partition">
          <select name="partition" defaultValue={initial.partition}>
            <Options of={[["", "The key’s, or the first"], ...partitions.map(({ name }) => name)]} />
          </select>
        </Field>
      )}
      <StartField label="From" initial={initial.from} />
      <Field label={initial.key_encoding ? "Key, in base64" : "Key"}>
        <input
          ref={keyInput}
          name="key"
          type="search"
          placeholder="Any"
          autoCapitalize="none"
          autoComplete="off"
          spellCheck={false}
          defaultValue={initial.key}
        />
      </Field>
      <div className="actions">
        <button>
          <RefreshCw className={isBusy ? "spin" : undefined} /> Show
        </button>
        <button type="button" title="The newest record of the key" onClick={lookUp}>
          Latest value
        </button>
      </div>
    </form>
  );
}

function RecordTable({ records, shown }: { records: StreamRecord[]; shown?: number }) {
  return (
    <Table<StreamRecord>
      label="Records"
      rows={records}
      keyOf={({ offset }) => [offset]}
      columns={[
        { header: "Offset", cell: ({ offset }) => String(offset) },
        {
          header: "Record",
          kind: "main",
          cell: (record) => (
            <a
              className="preview"
              href={hrefHere({ record: record.offset })}
              aria-current={record.offset === shown || undefined}
            >
              <span className="with-badges">
                <span className={`clipped name ${record.key == null ? "faint" : ""}`}>
                  {keyOf(record)?.label ?? "(no key)"}
                </span>
                {record.tombstone && <Badge tone="warn">tombstone</Badge>}
              </span>
              <code className="clipped">{previewOf(record) || "(empty)"}</code>
            </a>
          ),
        },
        { header: "Arrived", minor: true, cell: ({ timestamp }) => <small>{moment(timestamp)}</small> },
      ]}
    />
  );
}

interface PagerProps {
  stream: Stream;
  partition: Partition;
  page: Found;
  from?: string;
  /** Each step back would search the partition many times over. */
  isKeyed: boolean;
}

function Pager({ stream, partition, page: { records, next_offset, end_offset }, from, isKeyed }: PagerProps) {
  const first = partition.first_offset ?? 0;
  const start = Math.min(from && isOffset(from) ? Number(from) : (records[0]?.offset ?? end_offset), end_offset);
  const next = records[PAGE_SIZE]?.offset ?? next_offset;
  const read = (from: string) =>
    api.get(RECORDS, {
      path: pathOf(stream),
      query: { partition: partition.name, from, count: PAGE_SIZE + 1, truncate: 0 },
    });
  const offsetsFrom = async (offset: number) => (await read(String(offset))).records.map((record) => record.offset);
  const back = useMutation({
    mutationFn: async (end?: number) => pageBefore(end ?? (await read("next")).end_offset, first, offsetsFrom),
    onError: (error) => toast(error.message, "bad"),
  });
  const turnBack = (end?: number) => back.mutate(end, { onSuccess: (offset) => seek({ from: offset }) });
  const turn = (label: string, Icon: LucideIcon, isPossible: boolean, onClick: () => void) => (
    <button
      className="icon"
      aria-label={label}
      title={label}
      disabled={!isPossible || back.isPending}
      onClick={onClick}
    >
      <Icon />
    </button>
  );
  const isPastTheStart = from !== undefined && start > first;
  return (
    <div className="pager">
      <span className="clipped">
        {stream.is_super_stream && `${partition.name} · `}
        {first < end_offset && `Offsets ${offsetsText({ first_offset: first, next_offset: end_offset })}`}
      </span>
      {turn("First page", ChevronFirst, isPastTheStart, () => seek({ from: undefined }))}
      {!isKeyed && turn("Previous page", ChevronLeft, isPastTheStart, () => turnBack(start))}
      {turn("Next page", ChevronRight, next < end_offset, () => seek({ from: next }))}
      {!isKeyed && turn("Newest records", ChevronLast, true, () => turnBack())}
    </div>
  );
}
