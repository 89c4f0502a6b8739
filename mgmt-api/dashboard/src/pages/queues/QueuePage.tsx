import { Logs } from "lucide-react";

import { isMissing } from "../../api/client";
import { useGet } from "../../api/queries";
import type { Schemas } from "../../api/types";
import { to } from "../../lib/links";
import { useParam } from "../../lib/location";
import { useHistory } from "../../ui/chart/range";
import { Badge } from "../../ui/figures";
import { Card, Page, Tabs } from "../../ui/Page";
import { Loaded, Notice } from "../../ui/states";
import { ConsumerTable } from "../clients/Consumers";
import { QueueBindings } from "../exchanges/Bindings";
import { Browser } from "../messages/Browser";
import { Publish } from "../messages/Publish";
import { StreamQueueSummary } from "../streams/StreamSummary";
import { DeleteQueue, Purge } from "./actions";
import { PLIGHTS, QueueStatus, Traits, typeOf } from "./parts";
import { QueueSummary } from "./QueueSummary";
import { Settings } from "./Settings";

export type Queue = Schemas["QueueInDetail"];

const TABS = [
  {
    tab: undefined,
    label: "Overview",
    view: (queue: Queue) =>
      queue.type === "stream" ? <StreamQueueSummary queue={queue} /> : <QueueSummary queue={queue} />,
  },
  { tab: "messages", label: "Messages", amount: "messages", view: (queue: Queue) => <Browser queue={queue} /> },
  {
    tab: "consumers",
    label: "Consumers",
    amount: "consumers",
    view: (queue: Queue) => (
      <Card>
        <ConsumerTable consumers={queue.consumer_details} of="queue" />
      </Card>
    ),
  },
  { tab: "bindings", label: "Bindings", view: (queue: Queue) => <QueueBindings {...queue} /> },
  { tab: "settings", label: "Settings", view: (queue: Queue) => <Settings queue={queue} /> },
] as const;

export function QueuePage(path: { vhost: string; name: string }) {
  const query = useGet("/api/queues/{vhost}/{name}", { path, query: useHistory() }, { keep: true });
  const [known, wanted] = [isMissing(query.error) ? undefined : query.data, useParam("tab")];
  const isStream = known?.type === "stream";
  const tabs = TABS.filter(({ tab }) => !isStream || tab !== "messages");
  const current = tabs.find(({ tab }) => tab === wanted) ?? TABS[0];
  return (
    <Page
      title={path.name}
      badges={
        known && (
          <>
            <QueueStatus queue={known} />
            <Badge>{typeOf(known)}</Badge>
            <Badge>virtual host {known.vhost}</Badge>
            <Traits queue={known} />
          </>
        )
      }
      actions={
        isStream ? (
          <a className="button primary" href={to.stream(path.vhost, path.name)}>
            <Logs /> Open the stream
          </a>
        ) : (
          known && (
            <>
              <Purge queue={known} />
              <DeleteQueue queue={known} />
              <Publish vhost={path.vhost} queue={path.name} />
            </>
          )
        )
      }
    >
      <Loaded query={query} missing="There is no such queue">
        {(queue) => (
          <>
            {queue.state !== "running" && <Notice tone="bad">{PLIGHTS[queue.state]}</Notice>}
            <Tabs
              tabs={tabs.map((it) => ({
                label: it.label,
                target: to.queue(path.vhost, path.name, { tab: it.tab }),
                isCurrent: it === current,
                amount: "amount" in it ? queue[it.amount] : undefined,
              }))}
            />
            {current.view(queue)}
          </>
        )}
      </Loaded>
    </Page>
  );
}
