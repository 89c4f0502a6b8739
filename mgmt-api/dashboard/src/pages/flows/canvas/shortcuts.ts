/** The keys of each command. Ctrl stands for ⌘ too. */
export const SHORTCUTS = {
  add: ["A", "Add a component"],
  insert: ["T", "Insert a template"],
  connect: ["C", "Connect the selected component, to the second one if two are selected"],
  configure: ["Enter", "Configure the selection"],
  // No stray letter may start or stop a flow.
  start: ["Ctrl+Enter", "Start the selection, or the whole flow"],
  stop: ["Ctrl+Shift+Enter", "Stop it"],
  look: ["L", "Look inside a connection, or at a component’s failures"],
  copy: ["Ctrl+C", "Copy"],
  paste: ["Ctrl+V", "Paste, also in another flow"],
  group: ["Ctrl+G", "Group"],
  ungroup: ["Ctrl+Shift+G", "Ungroup"],
  remove: ["Delete", "Delete the selection"],
  undo: ["Ctrl+Z", "Undo"],
  redo: ["Ctrl+Shift+Z", "Redo"],
  selectAll: ["Ctrl+A", "Select all"],
  selectNone: ["Escape", "Select nothing"],
  find: ["F", "Find a component or connection"],
  fit: ["0", "Fit the flow into view"],
  zoomIn: ["+", "Zoom in"],
  zoomOut: ["-", "Zoom out"],
  refresh: ["R", "Refresh"],
} as const;

type Keyless =
  "enable" | "disable" | "empty" | "colour" | "template" | "upload" | "download" | "arrange" | "provenance";
export type CommandId = keyof typeof SHORTCUTS | Keyless;

const KEYS = new Map<string, string>(Object.entries(SHORTCUTS).map(([id, [keys]]) => [id, keys]));
const ALIASES = new Map([
  ["Backspace", "Delete"],
  ["Ctrl+Y", "Ctrl+Shift+Z"],
  ["=", "+"],
]);

export const keysOf = (id: CommandId): string | undefined => KEYS.get(id);

export function commandFor({ key, ctrlKey, metaKey, shiftKey, altKey }: KeyboardEvent): CommandId | undefined {
  // A sign such as + may take Shift to type.
  const isSign = /^[^a-z]$/i.test(key);
  const parts = [
    (ctrlKey || metaKey) && "Ctrl",
    altKey && "Alt",
    !isSign && shiftKey && "Shift",
    key.length === 1 ? key.toUpperCase() : key,
  ];
  const pressed = parts.filter(Boolean).join("+");
  return [...KEYS].find(([, keys]) => keys === (ALIASES.get(pressed) ?? pressed))?.[0] as CommandId | undefined;
}
