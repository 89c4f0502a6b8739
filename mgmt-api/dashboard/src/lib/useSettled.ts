import { useEffect, useState } from "react";

/** The text, once it has stood still for a moment, so that typing does not ask the node at each letter. */
export function useSettled(text: string, millis = 150): string {
  const [settled, setSettled] = useState(text);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(text), millis);
    return () => clearTimeout(timer);
  }, [text, millis]);
  return settled;
}
