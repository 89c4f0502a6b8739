import { LogOut, Menu, Moon, Pause, Play, Sun } from "lucide-react";
import { useEffect, useRef, useState } from "react";

import { isPaused } from "../api/queries";
import { usePlace } from "../lib/location";
import { useStore } from "../lib/store";
import { toast } from "../ui/toasts";
import { Boundary } from "./Boundary";
import { Outage, type Silence } from "./Outage";
import { View } from "./routes";
import { Search } from "./Search";
import { logOut, useUser } from "./session";
import { Sidebar } from "./Sidebar";
import { theme, toggleTheme } from "./theme";

export function Shell({ outage }: { outage?: Silence }) {
  const { path } = usePlace();
  const [isMenuOpen, setMenuOpen] = useState(false);
  const main = useRef<HTMLElement>(null);
  const shownPath = useRef(path);

  useEffect(() => {
    if (shownPath.current === path) return;
    shownPath.current = path;
    scrollTo(0, 0);
    main.current?.focus({ preventScroll: true });
  }, [path]);

  return (
    <div className="shell" data-menu-open={isMenuOpen || undefined}>
      <button className="skip" onClick={() => main.current?.focus()}>
        Skip to the content
      </button>
      <header className="topbar">
        <button
          className="icon menu"
          aria-label="Menu"
          aria-expanded={isMenuOpen}
          onClick={() => setMenuOpen(!isMenuOpen)}
        >
          <Menu />
        </button>
        <Search />
        <Switches isAway={outage !== undefined} />
      </header>
      <Sidebar onChoice={() => setMenuOpen(false)} />
      <main ref={main} tabIndex={-1}>
        {outage && <Outage {...outage} />}
        <div className="view" data-stale={outage && true}>
          <Boundary key={path}>
            <View />
          </Boundary>
        </div>
      </main>
    </div>
  );
}

function Switches({ isAway }: { isAway: boolean }) {
  const [paused, isDark, user] = [useStore(isPaused), useStore(theme) === "dark", useUser()];
  const otherTheme = `Switch to the ${isDark ? "light" : "dark"} theme`;
  const state = isAway ? "Offline" : paused ? "Paused" : "Live";
  return (
    <div className="switches">
      <button
        className="quiet pulse"
        data-state={state}
        aria-label={`${state}: ${paused ? "resume" : "pause"} updates`}
        title={paused ? "Resume updates" : "Pause updates"}
        onClick={() => isPaused.set(!paused)}
      >
        <span className="wide-only">{state}</span>
        {paused ? <Play /> : <Pause />}
      </button>
      <button className="icon" aria-label={otherTheme} title={otherTheme} onClick={toggleTheme}>
        {isDark ? <Sun /> : <Moon />}
      </button>
      <button
        className="quiet"
        aria-label={`Log out ${user.name}`}
        title="Log out"
        onClick={() => logOut().catch((error: Error) => toast(`You are still logged in. ${error.message}`, "bad"))}
      >
        <span className="wide-only clipped">{user.name}</span>
        <LogOut />
      </button>
    </div>
  );
}
