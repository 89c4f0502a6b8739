import { type ComponentType, useEffect, useMemo, useState } from "react";

import { useCan } from "../../app/session";
import { to } from "../../lib/links";
import { useParam } from "../../lib/location";
import { useStore } from "../../lib/store";
import "../../styles/flows.css";
import { Badge } from "../../ui/figures";
import { Page, Tabs } from "../../ui/Page";
import { Loaded } from "../../ui/states";
import { Workspace } from "./canvas/Workspace";
import { type Flow, FlowContext, useComponentTypes } from "./context";
import { QuestionDialog } from "./dialogs/frames";
import { Endpoints } from "./endpoints/Endpoints";
import { Editor, type FlowPath, useStored, withSteps } from "./model/editor";
import { graphOf } from "./model/graph";
import { placed } from "./model/layout";
import { useStatus } from "./model/status";
import { Help } from "./views/Help";
import { Provenance } from "./views/Provenance";
import { Bulletins, Changes, Counters, Summary } from "./views/reports";
import { Settings } from "./views/Settings";
import { Templates } from "./views/Templates";

const VIEWS: { tab?: string; label: string; View: ComponentType }[] = [
  { label: "Canvas", View: Workspace },
  { tab: "summary", label: "Summary", View: Summary },
  { tab: "counters", label: "Counters", View: Counters },
  { tab: "bulletins", label: "Bulletins", View: Bulletins },
  { tab: "provenance", label: "Provenance", View: Provenance },
  { tab: "changes", label: "Changes", View: Changes },
  { tab: "endpoints", label: "Endpoints", View: Endpoints },
  { tab: "templates", label: "Templates", View: Templates },
  { tab: "settings", label: "Settings", View: Settings },
  { tab: "help", label: "Help", View: Help },
];

function useOpenFlow(editor: Editor) {
  const { path } = editor;
  const [stored, status, types] = [useStored(path), useStatus(path), useComponentTypes()];
  const [pending, mayEdit, maySeeContent] = [useStore(editor.pending), useCan("flows"), useCan("flow-content")];
  const document = stored.data?.document;
  const seen = useMemo(() => withSteps(graphOf(document ?? {}), pending), [document, pending]);
  const graph = useMemo(() => placed(seen), [seen]);
  const flow: Flow | undefined = stored.data &&
    status.data &&
    types.data && {
      path,
      editor,
      graph,
      stored: stored.data,
      status: status.data,
      types: types.data,
      edit: async (label, change) => editor.edit(label, seen, change),
      mayEdit,
      maySeeContent,
    };
  return { data: flow, error: stored.error ?? status.error ?? types.error };
}

export default function FlowPage({ vhost, name }: FlowPath) {
  const [editor] = useState(() => new Editor({ vhost, name }));
  useEffect(() => editor.watch(), [editor]);
  const [flow, wanted, question] = [useOpenFlow(editor), useParam("tab"), useStore(editor.question)];
  const current = VIEWS.find(({ tab }) => tab === wanted) ?? VIEWS[0]!;
  const tabs = VIEWS.map(({ tab, label }) => ({
    label,
    target: to.flow(vhost, name, { tab }),
    isCurrent: tab === current.tab,
  }));
  return (
    <div className="flow">
      <Page title={name} badges={vhost !== "/" && <Badge>in {vhost}</Badge>} actions={<Tabs tabs={tabs} />}>
        <Loaded query={flow} missing="There is no such flow">
          {(open) => (
            <FlowContext value={open}>
              <current.View />
            </FlowContext>
          )}
        </Loaded>
      </Page>
      {question && <QuestionDialog key={question.reasons.join()} question={question} />}
    </div>
  );
}
