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
import { DeleteQueue, Purge } from "./actions";
import { QueueStatus, Traits, typeOf } from "./parts";
import { QueueSummary } from "./QueueSummary";
import { Settings } from "./Settings";

export type Queue = Schemas["QueueInDetail"];

const PLIGHTS = {
  down: "No copy of this queue is on a running node. Its messages stay on disk until the node is back.",
  minority: "Too few of its replicas can be reached. It confirms and delivers nothing until more than half are back.",
  unresponsive: "Enough of its replicas are up, but no leader has answered. That normally passes within seconds.",
};

const TABS = [
  { tab: undefined, label: "Overview", view: (queue: Queue) => <QueueSummary queue={queue} /> },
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
  const current = TABS.find(({ tab }) => tab === wanted) ?? TABS[0];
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
        known && (
          <>
            <Purge queue={known} />
            <DeleteQueue queue={known} />
            <Publish vhost={path.vhost} queue={path.name} />
          </>
        )
      }
    >
      <Loaded query={query} missing="There is no such queue">
        {(queue) => (
          <>
            {queue.state !== "running" && <Notice tone="bad">{PLIGHTS[queue.state]}</Notice>}
            <Tabs
              tabs={TABS.map((it) => ({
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
