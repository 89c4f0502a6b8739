import { createStore } from "../lib/store";

export type Theme = "light" | "dark";

const KEY = "leveret-theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const ofSystem = (): Theme => (systemIsDark.matches ? "dark" : "light");
const chosen = (): Theme => (["light", "dark"] as const).find((it) => it === localStorage.getItem(KEY)) ?? ofSystem();

export const theme = createStore(chosen());

function apply(): void {
  document.documentElement.style.colorScheme = chosen();
  theme.set(chosen());
}

/** Choosing what the system has goes back to following it. */
export function toggleTheme(): void {
  const next = theme.get() === "dark" ? "light" : "dark";
  if (next === ofSystem()) localStorage.removeItem(KEY);
  else localStorage.setItem(KEY, next);
  apply();
}

systemIsDark.addEventListener("change", apply);
apply();
