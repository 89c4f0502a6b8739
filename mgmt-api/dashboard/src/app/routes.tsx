import { lazy, type ReactNode, Suspense } from "react";

import { href, segmentsOf, usePlace } from "../lib/location";
import { Definitions } from "../pages/admin/Definitions";
import { History } from "../pages/admin/History";
import { Limits } from "../pages/admin/Limits";
import { Permissions } from "../pages/admin/Permissions";
import { UserPage, Users } from "../pages/admin/Users";
import { VhostPage, Vhosts } from "../pages/admin/Vhosts";
import { ChannelPage, Channels } from "../pages/clients/Channels";
import { ConnectionPage, Connections } from "../pages/clients/Connections";
import { Consumers } from "../pages/clients/Consumers";
import { Cluster } from "../pages/cluster/Cluster";
import { NodePage } from "../pages/cluster/NodePage";
import { ExchangePage } from "../pages/exchanges/ExchangePage";
import { Exchanges } from "../pages/exchanges/Exchanges";
import { Overview } from "../pages/overview/Overview";
import { Policies } from "../pages/policies/Policies";
import { NewPolicy, PolicyPage } from "../pages/policies/PolicyPage";
import { QueuePage } from "../pages/queues/QueuePage";
import { Queues } from "../pages/queues/Queues";
import { Shovels } from "../pages/shovels/Shovels";
import { StreamPage } from "../pages/streams/StreamPage";
import { Streams } from "../pages/streams/Streams";
import { Page } from "../ui/Page";
import { Empty, Loading } from "../ui/states";
import { isOpenTo, sectionOf } from "./sections";
import { useUser } from "./session";

const Flows = lazy(() => import("../pages/flows/Flows"));
const FlowPage = lazy(() => import("../pages/flows/FlowPage"));

/** Each star is a name. */
const VIEWS: Record<string, (first: string, second: string) => ReactNode> = {
  "": () => <Overview />,
  cluster: () => <Cluster />,
  "nodes/*": (name) => <NodePage name={name} />,
  queues: () => <Queues />,
  "queues/*/*": (vhost, name) => <QueuePage vhost={vhost} name={name} />,
  streams: () => <Streams />,
  "streams/*/*": (vhost, name) => <StreamPage vhost={vhost} name={name} />,
  exchanges: () => <Exchanges />,
  "exchanges/*/*": (vhost, name) => <ExchangePage vhost={vhost} name={name} />,
  flows: () => (
    <Suspense fallback={<Loading />}>
      <Flows />
    </Suspense>
  ),
  "flows/*/*": (vhost, name) => (
    <Suspense fallback={<Loading />}>
      <FlowPage vhost={vhost} name={name} />
    </Suspense>
  ),
  connections: () => <Connections />,
  "connections/*": (name) => <ConnectionPage name={name} />,
  channels: () => <Channels />,
  "channels/*": (name) => <ChannelPage name={name} />,
  consumers: () => <Consumers />,
  policies: () => <Policies kind="policies" />,
  "policies/*": (word) => word === "new" && <NewPolicy kind="policies" />,
  "policies/*/*": (vhost, name) => <PolicyPage kind="policies" vhost={vhost} name={name} />,
  "operator-policies": () => <Policies kind="operator-policies" />,
  "operator-policies/*": (word) => word === "new" && <NewPolicy kind="operator-policies" />,
  "operator-policies/*/*": (vhost, name) => <PolicyPage kind="operator-policies" vhost={vhost} name={name} />,
  shovels: () => <Shovels />,
  "dynamic-shovels": () => <Shovels />,
  users: () => <Users />,
  "users/*": (name) => <UserPage name={name} />,
  permissions: () => <Permissions />,
  vhosts: () => <Vhosts />,
  "vhosts/*": (name) => <VhostPage name={name} />,
  limits: () => <Limits />,
  definitions: () => <Definitions />,
  history: () => <History />,
};

export function View() {
  const [{ path }, user] = [usePlace(), useUser()];
  const [section, [head, ...names] = []] = [sectionOf(path), segmentsOf(path)];
  if (section && !isOpenTo(user, section)) {
    return (
      <Page title={section.label}>
        <Empty title="Your user may not see this">It needs the tag {section.roles?.join(" or ")}.</Empty>
      </Page>
    );
  }
  const view = section && head !== undefined && VIEWS[[head, ...names.map(() => "*")].join("/")];
  return (
    (view && view(names[0]!, names[1]!)) || (
      <Page title="Not found">
        <Empty title="There is no such page">
          Try the search, or go to the <a href={href([""])}>overview</a>.
        </Empty>
      </Page>
    )
  );
}
