import { useMutation } from "@tanstack/react-query";
import { useEffect } from "react";

import { ApiError } from "../api/client";
import logo from "../logo.svg";
import { Field, submitted } from "../ui/fields";
import { Notice } from "../ui/states";
import { logIn } from "./session";

function explain(error: Error, username: string): string {
  if (!(error instanceof ApiError) || error.kind !== "not_authorized") return error.message;
  const isLocal = ["localhost", "127.0.0.1", "[::1]"].includes(location.hostname);
  const hint = username === "guest" && !isLocal ? " The user guest may log in only through localhost." : "";
  return `The user name or the password is wrong.${hint}`;
}

export function Login({ outage }: { outage?: Error }) {
  const attempt = useMutation({
    gcTime: 0,
    mutationFn: ([username, password]: [string, string]) => logIn(username, password),
  });
  useEffect(() => {
    document.title = "Log in · Leveret";
    document.querySelector("input")?.focus();
  }, []);
  return (
    <main className="login">
      <form onSubmit={submitted((form) => attempt.mutate([form.text("username"), form.text("password")]))}>
        <img src={logo} alt="" width={48} height={48} />
        <h1>Log in to Leveret</h1>
        {outage && <Notice tone="warn">{outage.message || "The node did not answer."} This page keeps trying.</Notice>}
        <Field label="User name">
          <input name="username" autoComplete="username" autoCapitalize="none" required />
        </Field>
        <Field label="Password">
          <input name="password" type="password" autoComplete="current-password" required />
        </Field>
        {attempt.error && <Notice tone="bad">{explain(attempt.error, attempt.variables[0])}</Notice>}
        <button className="primary" disabled={attempt.isPending}>
          Log in
        </button>
      </form>
    </main>
  );
}
