import { type ReactNode, useEffect } from "react";

import { isMissing } from "../../api/client";
import { useGet } from "../../api/queries";
import { useCan } from "../../app/session";
import { plural } from "../../lib/format";
import { to } from "../../lib/links";
import { useParam, usePlace } from "../../lib/location";
import { useHistory } from "../../ui/chart/range";
import { Badge } from "../../ui/figures";
import { Page, Tabs } from "../../ui/Page";
import { Empty, Loaded, Notice } from "../../ui/states";
import { PLIGHTS } from "../queues/parts";
import type { Queue } from "../queues/QueuePage";
import { Settings } from "../queues/Settings";
import { AlterStream, DeleteStream, PublishRecord } from "./actions";
import { isCounted, type Stream, StreamStatus, StreamTraits, usePartition } from "./parts";
import { consumersOf, Positions } from "./Positions";
import { Records } from "./Records";
import { Partitions, PartitionSummary, StreamStats } from "./StreamSummary";

interface Tab {
  tab?: string;
  label: string;
  amount?: (stream: Stream) => number | undefined;
  View: (props: { stream: Stream }) => ReactNode;
}

const TABS: Tab[] = [
  { label: "Overview", View: Summary },
  { tab: "records", label: "Records", amount: ({ records }) => records, View: Records },
  {
    tab: "positions",
    label: "Positions",
    amount: (stream) => (isCounted(stream) ? consumersOf(stream).length : undefined),
    View: Positions,
  },
  { tab: "settings", label: "Settings", View: StreamSettings },
];

export function StreamPage(path: { vhost: string; name: string }) {
  const query = useGet("/api/streams/{vhost}/{name}", { path });
  const [wanted, partition] = [useParam("tab"), useParam("partition")];
  const current = TABS.find(({ tab }) => tab === wanted) ?? TABS[0]!;
  const known = isMissing(query.error) ? undefined : query.data;
  if (known?.super_stream) return <ToSuperStream {...path} whole={known.super_stream} />;
  return (
    <Page
      title={path.name}
      badges={
        known && (
          <>
            <StreamStatus stream={known} />
            <Badge>{known.is_super_stream ? plural(known.partitions.length, "partition") : "stream"}</Badge>
            <Badge>virtual host {known.vhost}</Badge>
            <StreamTraits stream={known} />
          </>
        )
      }
      actions={
        known && (
          <>
            <DeleteStream stream={known} />
            {known.partitions.length > 0 && <PublishRecord stream={known} />}
          </>
        )
      }
    >
      <Loaded query={query} missing="There is no such stream">
        {(stream) =>
          stream.partitions.length === 0 ? (
            <Empty title="It has no partitions">They have been deleted, or unbound from its exchange.</Empty>
          ) : (
            <>
              <Plights stream={stream} />
              <Tabs
                tabs={TABS.map((it) => ({
                  label: it.label,
                  target: to.stream(path.vhost, path.name, { tab: it.tab, partition }),
                  isCurrent: it === current,
                  amount: it.amount?.(stream),
                }))}
              />
              <current.View stream={stream} />
            </>
          )
        }
      </Loaded>
    </Page>
  );
}

/** A partition has no page of its own, since altering or deleting one alone would break the whole. */
function ToSuperStream({ vhost, name, whole }: { vhost: string; name: string; whole: string }) {
  const target = to.stream(vhost, whole, { ...Object.fromEntries(usePlace().params), partition: name });
  useEffect(() => location.replace(target), [target]);
  return null;
}

function Plights({ stream: { partitions, is_super_stream } }: { stream: Stream }) {
  return Object.entries(PLIGHTS).map(([state, text]) => {
    const names = partitions.filter((it) => it.state === state).map(({ name }) => name);
    return (
      names.length > 0 && (
        <Notice key={state} tone="bad">
          {is_super_stream && `${names.join(", ")}: `}
          {text}
        </Notice>
      )
    );
  });
}

/** The chosen partition as the queue that it is, which has its rates and the sources of its settings. */
function AsQueue({ stream, children }: { stream: Stream; children: (queue: Queue) => ReactNode }) {
  const path = { vhost: stream.vhost, name: usePartition(stream).name };
  const queue = useGet("/api/queues/{vhost}/{name}", { path, query: useHistory() }, { keep: true });
  return <Loaded query={queue}>{children}</Loaded>;
}

function Summary({ stream }: { stream: Stream }) {
  return (
    <>
      <StreamStats stream={stream} />
      {stream.is_super_stream && <Partitions stream={stream} />}
      <AsQueue stream={stream}>
        {(queue) => <PartitionSummary queue={queue} title={stream.is_super_stream ? queue.name : undefined} />}
      </AsQueue>
    </>
  );
}

function StreamSettings({ stream }: { stream: Stream }) {
  const [mayAlter, { settings }] = [useCan("policymaker"), usePartition(stream)];
  return (
    <AsQueue stream={stream}>
      {(queue) => (
        <Settings
          queue={queue}
          title={stream.is_super_stream ? `Effective settings of ${queue.name}` : undefined}
          effective={settings}
          actions={mayAlter && <AlterStream stream={stream} queue={queue} />}
        />
      )}
    </AsQueue>
  );
}
