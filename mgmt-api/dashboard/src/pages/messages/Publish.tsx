import { Send } from "lucide-react";

import { api } from "../../api/client";
import type { Table } from "../../api/types";
import { exchangeInPath } from "../../lib/links";
import { Action } from "../../ui/Action";
import { Check, Field, type Form } from "../../ui/fields";
import { MESSAGE_PROPERTIES } from "../../ui/pairs/known";
import { PairsField, pairsIn } from "../../ui/pairs/PairsEditor";

interface PublishProps {
  vhost: string;
  /** One of the two. */
  exchange?: string;
  queue?: string;
}

export function Publish({ vhost, exchange = "", queue }: PublishProps) {
  return (
    <Action
      label="Publish"
      icon={Send}
      look="primary"
      title={`Publish to ${queue ?? exchangeInPath(exchange)}`}
      confirm="Publish"
      wide
      run={async (form) => {
        await publish(form, { vhost, exchange, key: queue ?? form.text("key") });
        return "The message is published and confirmed.";
      }}
    >
      {queue === undefined && (
        <Field label="Routing key">
          <input name="key" autoCapitalize="none" autoComplete="off" />
        </Field>
      )}
      <MessageFields />
    </Action>
  );
}

export function MessageFields() {
  return (
    <>
      <Field label="Body" hint="This is a real message, which consumers will get.">
        <textarea name="payload" rows={6} spellCheck={false} />
      </Field>
      <div className="fields">
        <Check name="persistent" label="Persistent" checked />
        <Check name="base64" label="The body is in base64" />
      </div>
      <PairsField name="headers" label="Headers" />
      <PairsField name="properties" label="Properties" known={MESSAGE_PROPERTIES} />
    </>
  );
}

interface Envelope {
  vhost: string;
  exchange?: string;
  key: string;
  /** In addition to those of the form. */
  headers?: Table;
}

/** Sends what the form's `MessageFields` hold, and waits for the confirm. */
export async function publish(form: Form, { vhost, exchange = "", key, ...envelope }: Envelope): Promise<void> {
  const headers = { ...pairsIn(form, "headers"), ...envelope.headers };
  const properties = {
    delivery_mode: form.flag("persistent") ? 2 : 1,
    ...(Object.keys(headers).length > 0 && { headers }),
    ...pairsIn(form, "properties"),
  };
  const { routed } = await api.post("/api/exchanges/{vhost}/{name}/publish", {
    path: { vhost, name: exchangeInPath(exchange) },
    body: {
      routing_key: key,
      properties,
      payload: form.text("payload"),
      payload_encoding: form.flag("base64") ? "base64" : "string",
    },
  });
  if (!routed) throw new Error("The message reached no queue, and was dropped.");
}
