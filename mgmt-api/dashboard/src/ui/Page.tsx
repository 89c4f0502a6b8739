import { type ReactNode, useEffect } from "react";

import { sectionOf } from "../app/sections";
import { count } from "../lib/format";
import { href, usePlace } from "../lib/location";

interface PageProps {
  title: string;
  /** Follows the title. */
  badges?: ReactNode;
  lead?: ReactNode;
  actions?: ReactNode;
  children: ReactNode;
}

export function Page({ title, badges, lead, actions, children }: PageProps) {
  const { path } = usePlace();
  const parent = path.includes("/") ? sectionOf(path) : undefined;
  useEffect(() => {
    document.title = `${title} · Leveret`;
  }, [title]);
  return (
    <>
      <header className="page-head">
        <div>
          {parent && (
            <a className="parent" href={href([parent.paths[0]])}>
              {parent.label}
            </a>
          )}
          <div className="title">
            <h1 className="name">{title}</h1>
            {badges}
          </div>
          {lead && <p className="lead">{lead}</p>}
        </div>
        {actions && <div className="actions">{actions}</div>}
      </header>
      {children}
    </>
  );
}

interface CardProps {
  title?: string;
  note?: ReactNode;
  actions?: ReactNode;
  children: ReactNode;
}

export function Card({ title, note, actions, children }: CardProps) {
  return (
    <section className="card" aria-label={title}>
      {title && (
        <header>
          <div>
            <h2>{title}</h2>
            {note && <p className="lead">{note}</p>}
          </div>
          {actions && <div className="actions">{actions}</div>}
        </header>
      )}
      {children}
    </section>
  );
}

interface Tab {
  label: string;
  target: string;
  isCurrent: boolean;
  amount?: number;
}

export function Tabs({ tabs }: { tabs: Tab[] }) {
  return (
    <nav className="tabs" aria-label="Views">
      {tabs.map(({ label, target, isCurrent, amount }) => (
        <a key={label} href={target} aria-current={isCurrent ? "page" : undefined}>
          {label}
          {amount !== undefined && <span className="badge">{count(amount)}</span>}
        </a>
      ))}
    </nav>
  );
}
