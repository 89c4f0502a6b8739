import { Pencil } from "lucide-react";

import { api } from "../../api/client";
import { useGet, useList, usePage } from "../../api/queries";
import type { Schemas } from "../../api/types";
import { count, plural } from "../../lib/format";
import { href, useParam } from "../../lib/location";
import { Action } from "../../ui/Action";
import { useLikelyVhost } from "../../ui/fields";
import { Badge, Facts, Pairs } from "../../ui/figures";
import { TextFilter, useListing } from "../../ui/listing";
import { Card, Page } from "../../ui/Page";
import { Empty, Loaded, Notice } from "../../ui/states";
import { Replicas } from "../cluster/Replicas";
import { Editor } from "./Editor";
import { applyToText, type Kind, KINDS, objectsText, useMayEdit } from "./kinds";
import { AffectedTable, CopyChanges } from "./Preview";

interface Place {
  kind: Kind;
  vhost: string;
  name: string;
}

const BLANK = { name: "", pattern: "", "apply-to": "queues", priority: 0, definition: {} };
const HA_ALL = { ...BLANK, name: "ha-all", pattern: "^ha\\.", definition: { "ha-mode": "all" } };

export function NewPolicy({ kind }: { kind: Kind }) {
  const [vhost, mayEdit, terms] = [useLikelyVhost(), useMayEdit(kind), useParam("example") ? HA_ALL : BLANK];
  const { one, role } = KINDS[kind];
  return (
    <Page title={`Add ${one}`}>
      {!mayEdit && <Empty title="Your user may not do this">It needs the tag {role}.</Empty>}
      {mayEdit && vhost && <Editor kind={kind} initial={{ ...terms, vhost }} isNew />}
    </Page>
  );
}

export function PolicyPage(place: Place) {
  const { kind, vhost, name } = place;
  // Every user may list them, and only some may ask for one.
  const query = useList(`/api/${kind}/{vhost}`, { path: { vhost }, query: { name } });
  const [policy, mayEdit] = [query.data?.find((it) => it.name === name), useMayEdit(kind)];
  const isEditing = useParam("edit") !== undefined && mayEdit;
  return (
    <Page
      title={name}
      badges={
        <>
          <Badge>{KINDS[kind].noun}</Badge>
          <Badge>virtual host {vhost}</Badge>
        </>
      }
      actions={
        policy &&
        mayEdit &&
        !isEditing && (
          <>
            <DeletePolicy {...place} applyTo={policy["apply-to"]} />
            <a className="button primary" href={href([kind, vhost, name], { edit: "true" })}>
              <Pencil /> Edit
            </a>
          </>
        )
      }
    >
      <Loaded query={query}>
        {() => {
          if (!policy) return <Empty title={`There is no such ${KINDS[kind].noun}`} />;
          return isEditing ? (
            <Editor kind={kind} initial={policy} isNew={false} />
          ) : (
            <Effect kind={kind} policy={policy} />
          );
        }}
      </Loaded>
    </Page>
  );
}

function Effect({ kind, policy }: { kind: Kind; policy: Schemas["Policy"] }) {
  const listing = useListing({ pageSize: 25 });
  const choice = { [kind === "policies" ? "policy" : "operator_policy"]: policy.name };
  return (
    <>
      {"ha-mode" in policy.definition && <Progress vhost={policy.vhost} choice={choice} />}
      <Card title="Terms">
        <Facts
          facts={[
            ["Pattern", <code key="pattern">{policy.pattern || '""'}</code>],
            ["Applies to", applyToText(policy["apply-to"])],
            ["Priority", String(policy.priority)],
            ["Definition", <Pairs key="definition" table={policy.definition} />],
          ]}
        />
      </Card>
      {policy["apply-to"] !== "exchanges" && (
        <Card title="Its queues">
          <Replicas
            listing={listing}
            vhost={policy.vhost}
            choice={choice}
            filters={<TextFilter listing={listing} label="Filter by name" />}
            empty={<Empty title="It applies to no queue yet" />}
          />
        </Card>
      )}
    </>
  );
}

function Progress({ vhost, choice }: { vhost: string; choice: Record<string, string> }) {
  const query = { ...choice, replicated: true, page: 1, page_size: 1, columns: "name", disable_stats: true };
  const useCount = (concern?: Schemas["ConcernKind"]) =>
    usePage("/api/queues/{vhost}", { path: { vhost }, query: { ...query, concern } }).data?.filtered_count;
  const counts = [useCount(), useCount("syncing"), useCount("degraded"), useCount("leaderless"), useCount("down")];
  const [all = 0, syncing = 0, ...troubles] = counts;
  if (counts.includes(undefined) || all === 0) return null;
  if (troubles.some(Boolean)) return <Notice tone="warn">Some replicas of its queues cannot be reached.</Notice>;
  if (syncing > 0)
    return (
      <Notice tone="info">
        Copying: {count(all - syncing)} of {plural(all, "queue")} have all their replicas in sync.
      </Notice>
    );
  return <Notice tone="good">It replicates {plural(all, "queue")}, and every replica is in sync.</Notice>;
}

function DeletePolicy({ kind, vhost, name, applyTo }: Place & { applyTo: string }) {
  const { noun } = KINDS[kind];
  return (
    <Action
      label="Delete"
      title={`Delete the ${noun} ${name}?`}
      confirm={`Delete the ${noun}`}
      danger
      wide
      run={async () => {
        await api.delete(`/api/${kind}/{vhost}/{name}`, { path: { vhost, name } });
        return { text: `The ${noun} ${name} has been deleted.`, next: href([kind]) };
      }}
    >
      <Losses kind={kind} vhost={vhost} name={name} applyTo={applyTo} />
    </Action>
  );
}

function Losses({ kind, applyTo, ...path }: Place & { applyTo: string }) {
  return (
    <Loaded query={useGet(`/api/${kind}/{vhost}/{name}/preview-clearing`, { path }, { live: false })}>
      {(preview) => (
        <>
          <p>{objectsText(preview.released, applyTo)} will lose its settings at once.</p>
          <CopyChanges preview={preview} />
          {preview.released > 0 && <AffectedTable preview={preview} vhost={path.vhost} />}
        </>
      )}
    </Loaded>
  );
}
