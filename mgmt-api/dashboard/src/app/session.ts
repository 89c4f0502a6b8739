import { useQuery } from "@tanstack/react-query";
import { createContext, use } from "react";

import { api } from "../api/client";
import { isNodeAway, isPaused, POLL_MILLIS, queryClient } from "../api/queries";
import type { Schemas } from "../api/types";
import { clearToasts } from "../ui/toasts";

export type User = Schemas["CurrentUser"];
export type Role = "management" | "policymaker" | "monitoring" | "flows" | "flow-content" | "administrator";

/** A frozen node keeps its connections open, and only the wait tells. */
const SILENCE_MILLIS = 4000;

export const UserContext = createContext<User | null>(null);

export function useUser(): User {
  return use(UserContext)!;
}

export function can(user: User, ...roles: Role[]): boolean {
  return roles.some((role) => role === "management" || user.tags.includes(role) || user.tags.includes("administrator"));
}

export function useCan(...roles: Role[]): boolean {
  return can(useUser(), ...roles);
}

async function askWhoIsLoggedIn(): Promise<User | null> {
  try {
    const user = await api.get("/api/login", { signal: AbortSignal.timeout(SILENCE_MILLIS) });
    // What one user was shown must not reach the next.
    const known = queryClient.getQueryData<User | null>(["login"]);
    if (known?.name !== user?.name) {
      queryClient.removeQueries({ queryKey: ["api"] });
      clearToasts();
      isPaused.set(false);
    }
    isNodeAway.set(user === null);
    return user;
  } catch (error) {
    isNodeAway.set(true);
    throw error;
  }
}

/** It is the page's heartbeat too. */
export function useLogin() {
  return useQuery({ queryKey: ["login"], queryFn: askWhoIsLoggedIn, refetchInterval: POLL_MILLIS });
}

const checkLogin = () => queryClient.invalidateQueries({ queryKey: ["login"] });

export async function logIn(username: string, password: string): Promise<void> {
  await api.post("/api/login", { body: { username, password } });
  await checkLogin();
  if (!queryClient.getQueryData(["login"]))
    throw new Error("The password is right, but this browser keeps no cookies.");
}

export async function logOut(): Promise<void> {
  // Requests that are under way would be refused.
  isNodeAway.set(true);
  await queryClient.cancelQueries();
  await api.delete("/api/login").finally(checkLogin);
}
