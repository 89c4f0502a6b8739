import { href, type Params } from "./location";

/** A path cannot hold the default exchange's empty name. */
export const exchangeInPath = (name: string): string => name || "amq.default";

/** As a filter of queues by type. What a stream retains is no backlog. */
export const ALL_BUT_STREAMS = "classic,quorum";

export const to = {
  queues: (params?: Params) => href(["queues"], params),
  queue: (vhost: string, name: string, params?: Params) => href(["queues", vhost, name], params),
  streams: () => href(["streams"]),
  stream: (vhost: string, name: string, params?: Params) => href(["streams", vhost, name], params),
  exchange: (vhost: string, name: string, params?: Params) => href(["exchanges", vhost, exchangeInPath(name)], params),
  flows: () => href(["flows"]),
  flow: (vhost: string, name: string, params?: Params) => href(["flows", vhost, name], params),
  node: (name: string) => href(["nodes", name]),
  connection: (name: string) => href(["connections", name]),
  channel: (name: string) => href(["channels", name]),
  user: (name: string) => href(["users", name]),
  vhost: (name: string) => href(["vhosts", name]),
  policy: (vhost: string, name: string, params?: Params) => href(["policies", vhost, name], params),
  operatorPolicy: (vhost: string, name: string, params?: Params) => href(["operator-policies", vhost, name], params),
  shovel: (vhost: string, name: string) => href(["shovels"], { vhost, name }),
};
