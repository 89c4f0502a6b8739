import { Fragment } from "react";

import { useAbout } from "../api/shared";
import { href, usePlace } from "../lib/location";
import logo from "../logo.svg";
import { useAttention } from "../pages/overview/useAttention";
import { isOpenTo, sectionOf, SECTIONS } from "./sections";
import { useUser } from "./session";

const BY_VHOST = [
  "queues",
  "streams",
  "exchanges",
  "flows",
  "connections",
  "channels",
  "consumers",
  "policies",
  "shovels",
];

export function Sidebar({ onChoice }: { onChoice: () => void }) {
  const [user, { path, params }, about] = [useUser(), usePlace(), useAbout().data];
  const sections = SECTIONS.filter((section) => isOpenTo(user, section));
  const troubles = useAttention().items.filter((item) => item.tone !== "info");
  const vhost = params.get("vhost") ?? undefined;
  return (
    <nav className="sidebar" aria-label="Main">
      <a className="brand" aria-label="Leveret" href={href([""])} onClick={onChoice}>
        <img src={logo} alt="" width={30} height={30} />
        <span>
          <strong>Leveret</strong>
          <small className="clipped">{about?.cluster_name}</small>
        </span>
      </a>
      {sections.map((section, index) => (
        <Fragment key={section.label}>
          {section.group !== sections[index - 1]?.group && <p className="group">{section.group}</p>}
          <a
            href={href([section.paths[0]], BY_VHOST.includes(section.paths[0]) ? { vhost } : {})}
            aria-current={section === sectionOf(path) ? "page" : undefined}
            onClick={onChoice}
          >
            <section.icon />
            {section.label}
            {index === 0 && troubles[0] && (
              <span className={`badge ${troubles[0].tone}`} title="Needs attention">
                {troubles.length}
              </span>
            )}
          </a>
        </Fragment>
      ))}
      <footer>
        <span className="clipped" title="The node that serves this page">
          {about?.node}
        </span>
        <span>
          {about && `Version ${about.product_version} · `}
          <a href="./api/openapi.json">API</a>
        </span>
      </footer>
    </nav>
  );
}
