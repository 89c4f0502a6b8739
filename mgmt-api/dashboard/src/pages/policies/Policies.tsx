import { Plus } from "lucide-react";

import { usePageIn } from "../../api/queries";
import type { Schemas } from "../../api/types";
import { href } from "../../lib/location";
import { Pairs } from "../../ui/figures";
import { List, TextFilter, useListing, useVhostColumn, VhostFilter } from "../../ui/listing";
import { Card, Page, Tabs } from "../../ui/Page";
import { Empty } from "../../ui/states";
import { numeric } from "../../ui/Table";
import { PolicyLink } from "../queues/parts";
import { applyToText, type Kind, KINDS, useMayEdit } from "./kinds";

export function Policies({ kind }: { kind: Kind }) {
  const [listing, mayEdit, { title, one, lead }] = [useListing({ by: "search" }), useMayEdit(kind), KINDS[kind]];
  const vhost = listing.get("vhost");
  const policies = usePageIn(`/api/${kind}`, vhost, listing.query);
  const mirroring = href([kind, "new"], { vhost, example: "ha-all" });
  return (
    <Page
      title={title}
      lead={lead}
      actions={
        mayEdit && (
          <a className="button primary" href={href([kind, "new"], { vhost })}>
            <Plus /> Add {one}
          </a>
        )
      }
    >
      <Tabs
        tabs={Object.entries(KINDS).map(([name, it]) => ({
          label: it.title,
          target: href([name], { vhost }),
          isCurrent: name === kind,
        }))}
      />
      <Card>
        <List<Schemas["Policy"]>
          label={title}
          listing={listing}
          query={policies}
          keyOf={(it) => [it.vhost, it.name]}
          empty={
            <Empty title={`There are no ${title.toLowerCase()}`}>
              {mayEdit && kind === "policies" && (
                <a href={mirroring}>Start with one that replicates the queues named ha.…</a>
              )}
            </Empty>
          }
          filters={
            <>
              <TextFilter listing={listing} label="Filter by name or pattern" />
              <VhostFilter listing={listing} />
            </>
          }
          columns={[
            { header: "Name", sort: "name", cell: (it) => <PolicyLink {...it} isOperators={kind !== "policies"} /> },
            useVhostColumn((it: Schemas["Policy"]) => it.vhost),
            { header: "Pattern", sort: "pattern", cell: (it) => <code>{it.pattern}</code> },
            { header: "Applies to", sort: "apply-to", cell: (it) => applyToText(it["apply-to"]), minor: true },
            { header: "Definition", kind: "main", cell: (it) => <Pairs table={it.definition} /> },
            numeric("Priority", (it) => String(it.priority), "priority", true),
          ]}
        />
      </Card>
    </Page>
  );
}
