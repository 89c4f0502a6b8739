import { useEffect, useState } from "react";

const PAUSE_MILLIS = 80;

/** The text, once it has stood still for a moment, so that typing does not ask the node at each letter. */
export function useSettled(text: string): string {
  const [settled, setSettled] = useState(text);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(text), PAUSE_MILLIS);
    return () => clearTimeout(timer);
  }, [text]);
  return settled;
}
