import { Unplug } from "lucide-react";

import { ApiError } from "../api/client";
import { useAbout } from "../api/shared";
import type { Schemas } from "../api/types";
import { moment } from "../lib/format";

export interface Silence {
  error: Error;
  /** The time of the last answer. */
  since: number;
}

function dashboardOf({ node, protocol, ip_address, port }: Schemas["Listener"]): string {
  const isLoopback = ip_address === "127.0.0.1" || ip_address === "::1";
  const host = isLoopback ? location.hostname : node.slice(node.indexOf("@") + 1);
  return `${protocol === "https" ? "https" : "http"}://${host}:${port}/${location.hash}`;
}

export function Outage({ error, since }: Silence) {
  const about = useAbout().data;
  const isStopped = error instanceof ApiError && error.kind === "app_not_running";
  const others = about?.listeners?.filter(
    (it) => it.node !== about.node && it.protocol === location.protocol.slice(0, -1),
  );
  return (
    <div className="outage" role="alert">
      <Unplug />
      <div>
        <strong>
          {about?.node ?? "This node"} {isStopped ? "is stopped, or is starting." : "does not answer."}
        </strong>{" "}
        What you see is from {moment(since)}. The page goes on by itself when the node is back.
        {others && others.length > 0 && (
          <p className="inline-list">
            Open this view on
            {others.map((listener) => (
              <a key={dashboardOf(listener)} href={dashboardOf(listener)}>
                {listener.node}
              </a>
            ))}
          </p>
        )}
      </div>
    </div>
  );
}
