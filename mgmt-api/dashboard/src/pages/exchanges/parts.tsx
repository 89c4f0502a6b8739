import type { Schemas } from "../../api/types";
import { to } from "../../lib/links";
import { Badge } from "../../ui/figures";

export type Exchange = Schemas["Exchange"];

export const exchangeLabel = (name: string): string => name || "(default)";

export function ExchangeLink({ vhost, name }: { vhost: string; name: string }) {
  return (
    <a className="name" href={to.exchange(vhost, name)}>
      {exchangeLabel(name)}
    </a>
  );
}

export function ExchangeTraits({ exchange }: { exchange: Exchange }) {
  return (
    <>
      {!exchange.durable && <Badge title="It is not durable">transient</Badge>}
      {exchange.auto_delete && <Badge title="It goes with its last binding">auto-delete</Badge>}
      {exchange.arguments["x-super-stream"] === true && (
        <Badge title="It leads to a stream’s partitions">super stream</Badge>
      )}
      {exchange.internal && <Badge title="Only other exchanges can send to it">internal</Badge>}
      {exchange.alternate_exchange != null && <Badge title="It has an alternate exchange">alternate</Badge>}
    </>
  );
}
