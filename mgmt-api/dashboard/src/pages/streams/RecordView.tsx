import { api, isMissing } from "../../api/client";
import { useGet } from "../../api/queries";
import type { Schemas } from "../../api/types";
import { moment } from "../../lib/format";
import { to } from "../../lib/links";
import { Facts } from "../../ui/figures";
import { Card } from "../../ui/Page";
import { Empty, Loaded, Notice } from "../../ui/states";
import { asText, fromBase64, hexOf } from "../messages/body";
import { Body, DownloadBody, propertiesOf, routeOf, SHOWN_BYTES } from "../messages/MessageView";
import { pathOf, type Stream } from "./parts";

export const RECORDS = "/api/streams/{vhost}/{name}/records";

export type StreamRecord = Schemas["StreamRecord"];

/** What narrows a read. It is named the same in the URL and in the API. */
export interface Search {
  partition?: string;
  key?: string;
  key_encoding?: "base64";
}

/** How to show the record's key, and how to ask for it. */
export function keyOf({ key, key_encoding }: StreamRecord): { label: string; search: Search } | undefined {
  if (key == null) return undefined;
  const content = key_encoding === "base64" ? fromBase64(key) : new TextEncoder().encode(key);
  const text = asText(content, false);
  // An input drops line breaks.
  if (text !== undefined && !/[\r\n]/.test(text)) return { label: text || '""', search: { key: text } };
  return { label: hexOf(content), search: { key: btoa(String.fromCharCode(...content)), key_encoding: "base64" } };
}

interface RecordViewProps {
  title: string;
  stream: Stream;
  partition: string;
  offset: number;
}

export function RecordView({ title, stream, partition, offset }: RecordViewProps) {
  const [path, query] = [pathOf(stream), { partition, from: String(offset), count: 1, encoding: "base64" } as const];
  const found = useGet(RECORDS, { path, query: { ...query, truncate: SHOWN_BYTES } }, { live: false });
  // A read at a removed offset gives the next record.
  const wanted = (records?: StreamRecord[]) => records?.find((record) => record.offset === offset);
  const [record, whole] = [
    wanted(found.data?.records),
    async () => wanted((await api.get(RECORDS, { path, query })).records),
  ];
  return (
    <Card title={title} actions={record && <DownloadBody file={`record-${offset}.bin`} ask={whole} />}>
      <Loaded query={found}>
        {() =>
          record ? (
            <Contents record={record} stream={stream} partition={partition} />
          ) : (
            <Empty title={`There is no record at offset ${offset}`}>
              Compaction or retention has removed it, or it has yet to come.
            </Empty>
          )
        }
      </Loaded>
    </Card>
  );
}

function Contents({ record, stream, partition }: { record: StreamRecord; stream: Stream; partition: string }) {
  const key = keyOf(record);
  const history = key?.search.key && to.stream(stream.vhost, stream.name, { tab: "records", partition, ...key.search });
  return (
    <>
      {record.tombstone && <Notice tone="warn">This is a tombstone: it deletes the value of its key.</Notice>}
      {(!record.tombstone || record.payload_bytes > 0) && <Body message={record} />}
      <Facts
        facts={[
          [
            "Key",
            history ? (
              <a className="name" href={history} title="All records with this key">
                {key.label}
              </a>
            ) : (
              key && <code>{key.label}</code>
            ),
          ],
          ["Partition", stream.is_super_stream && partition],
          ["Offset", String(record.offset)],
          ["Arrived", moment(record.timestamp)],
          ...routeOf(record, stream.vhost),
          ...propertiesOf(record),
        ]}
      />
    </>
  );
}

export function LatestValue({ stream, search }: { stream: Stream; search: Search & { key: string } }) {
  const latest = useGet(
    "/api/streams/{vhost}/{name}/latest",
    { path: pathOf(stream), query: { ...search, truncate: 0 } },
    { live: false },
  );
  const title = "Latest value";
  if (latest.isSuccess) {
    const { partition, record } = latest.data;
    return <RecordView title={title} stream={stream} partition={partition} offset={record.offset} />;
  }
  return (
    <Card title={title}>
      {isMissing(latest.error) ? (
        <Empty title={`This key has no value${search.partition ? ` in ${search.partition}` : ""}`}>
          It has no record, or its newest is a tombstone.
        </Empty>
      ) : (
        <Loaded query={{ data: undefined, error: latest.error }}>{() => null}</Loaded>
      )}
    </Card>
  );
}
