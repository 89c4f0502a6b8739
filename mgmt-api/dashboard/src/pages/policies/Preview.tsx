// What setting or clearing a policy would change.

import type { Schemas } from "../../api/types";
import { count, plural } from "../../lib/format";
import { Badge } from "../../ui/figures";
import { Notice } from "../../ui/states";
import { Table } from "../../ui/Table";
import { ExchangeLink } from "../exchanges/parts";
import { QueueLink } from "../queues/parts";

export type Preview = Schemas["PolicyPreview"];
type Affected = Schemas["PreviewedObject"];

export const totalOf = (it: Preview): number => it.applies + it.outranked + it.passed_over + it.released;

function outcomeOf({ outcome, policy_before: before, policy_after: after }: Affected) {
  switch (outcome) {
    case "applies":
      return (
        <Badge tone="good">{before === after ? "keeps it" : before ? `gets it, and loses ${before}` : "gets it"}</Badge>
      );
    case "released":
      return <Badge tone="warn">loses it{after && `, and gets ${after}`}</Badge>;
    case "outranked":
      return <Badge>{after} wins</Badge>;
    case "passed_over":
      return (
        <Badge title="A policy passes by a quorum queue or a stream that lacks one of its keys">not for its type</Badge>
      );
  }
}

function copiesOf({ copies_before: before, copies_after: after }: Affected) {
  return before === after ? <span className="faint">{before}</span> : <strong>{`${before} → ${after}`}</strong>;
}

export function CopyChanges({ preview }: { preview: Preview }) {
  return (
    <>
      {preview.gaining_copies > 0 && (
        <Notice tone="good">
          {plural(preview.gaining_copies, "queue")} will be copied to more nodes, while clients go on.
        </Notice>
      )}
      {preview.losing_copies > 0 && (
        <Notice tone="warn">
          {plural(preview.losing_copies, "queue")} will keep their messages on fewer nodes, and survive fewer failures.
        </Notice>
      )}
    </>
  );
}

export function AffectedTable({ preview, vhost }: { preview: Preview; vhost: string }) {
  const unlisted = totalOf(preview) - preview.objects.length;
  return (
    <div className="affected">
      <Table
        label="Matches"
        rows={preview.objects}
        keyOf={(it) => [it.kind, it.name]}
        columns={[
          {
            header: "Name",
            kind: "main",
            cell: ({ kind, name }) =>
              kind === "queue" ? (
                <QueueLink vhost={vhost} name={name} tellsVhost={false} />
              ) : (
                <div className="with-badges">
                  <ExchangeLink vhost={vhost} name={name} /> <Badge>exchange</Badge>
                </div>
              ),
          },
          { header: "Outcome", cell: outcomeOf },
          { header: "Copies", kind: "number", cell: copiesOf },
        ]}
      />
      {unlisted > 0 && <p className="pager">and {count(unlisted)} more</p>}
    </div>
  );
}
