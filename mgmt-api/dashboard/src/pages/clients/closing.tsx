import { api } from "../../api/client";
import { useCan, useUser } from "../../app/session";
import { Action } from "../../ui/Action";
import { Field, type Form } from "../../ui/fields";
import { Notice } from "../../ui/states";

/** A header's letters are bytes, which the node reads as UTF-8. */
export function reasonIn(form: Form): Record<string, string> {
  return { "x-reason": String.fromCharCode(...new TextEncoder().encode(form.text("reason"))) };
}

export function ClosingFields() {
  const { name } = useUser();
  return (
    <>
      <Notice tone="warn">
        All its channels and consumers end, and unacknowledged messages go back to their queues. Exclusive queues are
        deleted with their messages, and so are auto-delete queues that lose their last consumer.
      </Notice>
      <Field label="Reason" hint="The client is told this. Many connect again at once.">
        <input name="reason" defaultValue={`Closed by ${name} in the dashboard`} maxLength={200} />
      </Field>
    </>
  );
}

interface CloseProps {
  name: string;
  user: string;
  label?: string;
  look?: "quiet";
  /** The view to go to afterwards. */
  next?: string;
}

export function CloseConnection({ name, user, label = "Close", look, next }: CloseProps) {
  const [isAdministrator, own] = [useCan("administrator"), useUser().name];
  return (
    (isAdministrator || user === own) && (
      <Action
        label={label}
        look={look}
        title={`Close the connection of ${user} from ${name.split(" ")[0]}?`}
        confirm="Close the connection"
        danger
        run={async (form) => {
          await api.delete("/api/connections/{name}", { path: { name }, headers: reasonIn(form) });
          return { text: "The connection has been closed.", next };
        }}
      >
        <ClosingFields />
      </Action>
    )
  );
}
