// The ways to give a command: buttons, the menu and the keyboard.

import { type ComponentProps, type KeyboardEvent, useEffect, useEffectEvent, useLayoutEffect, useRef } from "react";

import type { Commands } from "./commands";
import { commandFor, type CommandId, keysOf } from "./shortcuts";

interface ButtonProps extends Omit<ComponentProps<"button">, "id"> {
  commands: Commands;
  id: CommandId;
}

export function CommandButton({ commands, id, ...rest }: ButtonProps) {
  const command = commands[id];
  if (!command) return null;
  const { label, icon: Icon, title = label, isEnabled, run } = command;
  const isIcon = rest.className === "icon";
  return (
    <button
      {...rest}
      aria-label={isIcon ? label : undefined}
      title={keysOf(id) ? `${title} (${keysOf(id)})` : title}
      disabled={!isEnabled}
      onClick={run}
    >
      <Icon />
      {!isIcon && label}
    </button>
  );
}

const FOR_SELECTION: CommandId[] = [
  "configure",
  "connect",
  "start",
  "stop",
  "enable",
  "disable",
  "look",
  "empty",
  "provenance",
  "copy",
  "group",
  "ungroup",
  "colour",
  "remove",
];
const FOR_CANVAS: CommandId[] = ["add", "insert", "paste", "start", "stop", "selectAll", "arrange", "fit", "refresh"];
const MENU_LABELS: Partial<Record<CommandId, string>> = { add: "Add a component", insert: "Insert a template" };

interface MenuProps {
  commands: Commands;
  hasSelection: boolean;
  at: { clientX: number; clientY: number };
  onClose: () => void;
}

export function Menu({ commands, hasSelection, at, onClose }: MenuProps) {
  const menu = useRef<HTMLDivElement>(null);
  const items = () => [...menu.current!.querySelectorAll("button")];

  useLayoutEffect(() => {
    const { style, offsetWidth, offsetHeight } = menu.current!;
    style.left = `${Math.max(0, Math.min(at.clientX, innerWidth - offsetWidth - 8))}px`;
    style.top = `${Math.max(0, Math.min(at.clientY, innerHeight - offsetHeight - 8))}px`;
    menu.current!.focus();
  }, [at]);

  function onKeyDown(event: KeyboardEvent) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const index = items().indexOf(event.target as HTMLButtonElement);
    if (event.key === "Escape") onClose();
    if (!step) return;
    event.preventDefault();
    items()
      .at(index < 0 ? Math.min(step, 0) : (index + step) % items().length)
      ?.focus();
  }

  // The canvas keeps the focus where it is when it is clicked.
  const closeIfOutside = useEffectEvent(({ target }: Event) => menu.current!.contains(target as Node) || onClose());
  useEffect(() => {
    const ending = new AbortController();
    for (const type of ["pointerdown", "focusin", "wheel"]) {
      addEventListener(type, (event) => closeIfOutside(event), { capture: true, signal: ending.signal });
    }
    return () => ending.abort();
  }, []);

  return (
    <div
      ref={menu}
      className="canvas-menu"
      role="menu"
      aria-label="Commands"
      tabIndex={-1}
      onKeyDown={onKeyDown}
      onContextMenu={(event) => event.preventDefault()}
    >
      {(hasSelection ? FOR_SELECTION : FOR_CANVAS).map((id) => {
        const command = commands[id];
        const choose = () => {
          onClose();
          command!.run();
        };
        return (
          command?.isEnabled && (
            <button key={id} role="menuitem" tabIndex={-1} onClick={choose}>
              <command.icon />
              {MENU_LABELS[id] ?? command.label}
              <kbd aria-hidden>{keysOf(id)}</kbd>
            </button>
          )
        );
      })}
    </div>
  );
}

/** Whether the key means something else where it was pressed. */
function isTaken(id: CommandId, target: Element): boolean {
  if (target.closest("input, textarea, select, [role=menu]") || document.querySelector("dialog")) return true;
  if (id === "copy") return getSelection()?.isCollapsed === false;
  return id === "configure" && !!target.closest("a, button, :is(.react-flow__node, .react-flow__edge):not(.selected)");
}

export function useShortcuts(commands: Commands): void {
  const onKey = useEffectEvent((event: globalThis.KeyboardEvent) => {
    const id = commandFor(event);
    if (!id || !commands[id]?.isEnabled || isTaken(id, event.target as Element)) return;
    event.preventDefault();
    event.stopPropagation();
    commands[id].run();
  });
  useEffect(() => {
    // Before the canvas, for which Enter selects what has the focus.
    addEventListener("keydown", onKey, true);
    return () => removeEventListener("keydown", onKey, true);
  }, []);
}
