import { useState } from "react";

import type { Table } from "../../api/types";
import { toJson } from "../../lib/json";
import { Field, Options } from "../../ui/fields";
import { PairsField } from "../../ui/pairs/PairsEditor";
import { type End, fieldOf, localUri, OTHER_KEYS, otherKeysOf } from "./definition";

const KINDS = [
  ["queue", "A queue"],
  ["exchange", "An exchange"],
] as const;

export function ShovelFields({ vhost, value }: { vhost: string; value?: Table }) {
  return (
    <>
      <div className="fields">
        <EndFields end="src" vhost={vhost} value={value} />
        <EndFields end="dest" vhost={vhost} value={value} />
      </div>
      <input type="hidden" name="stored" value={toJson(value ?? {})} />
      <PairsField name="others" label="Other keys" known={OTHER_KEYS} initial={otherKeysOf(value ?? {})} />
    </>
  );
}

function EndFields({ end, vhost, value }: { end: End; vhost: string; value?: Table }) {
  const given = (part: string) => value && fieldOf(value, `${end}-${part}`);
  const [kind, setKind] = useState(value ? (KINDS.find(([name]) => given(name) !== undefined)?.[0] ?? "") : "queue");
  const [uri, setUri] = useState(given("uri"));
  return (
    <fieldset className="end">
      <legend>{end === "src" ? "From" : "To"}</legend>
      <Field label="Broker" hint="Without a host it is this cluster. Another is amqp://user:password@host/vhost.">
        <input
          name={`${end}-uri`}
          className="code"
          value={uri ?? localUri(vhost)}
          onChange={(event) => setUri(event.target.value)}
          autoComplete="off"
          spellCheck={false}
          required
        />
      </Field>
      <Field label="Kind">
        <select name={`${end}-kind`} value={kind} onChange={(event) => setKind(event.target.value)}>
          <Options of={end === "src" ? KINDS : [...KINDS, ["", "The message’s own exchange"]]} />
        </select>
      </Field>
      {kind && (
        <Field label={kind === "queue" ? "Queue" : "Exchange"}>
          <input
            name={`${end}-name`}
            defaultValue={given("queue") ?? given("exchange")}
            autoComplete="off"
            required={kind === "queue"}
          />
        </Field>
      )}
      {kind !== "queue" && (
        <Field
          label={end === "src" ? "Binding key" : "Routing key"}
          hint={end === "dest" && "Leave it empty to keep the message’s own."}
        >
          <input name={`${end}-exchange-key`} defaultValue={given("exchange-key")} autoComplete="off" />
        </Field>
      )}
    </fieldset>
  );
}
