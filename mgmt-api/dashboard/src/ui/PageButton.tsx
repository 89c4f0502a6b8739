import { ChevronLeft, ChevronRight } from "lucide-react";

const WAYS = { previous: ["Previous page", ChevronLeft], next: ["Next page", ChevronRight] } as const;

export function PageButton({ to, ...rest }: { to: keyof typeof WAYS; disabled: boolean; onClick: () => void }) {
  const [label, Icon] = WAYS[to];
  return (
    <button type="button" className="icon" aria-label={label} {...rest}>
      <Icon />
    </button>
  );
}
