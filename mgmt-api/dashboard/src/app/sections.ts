import {
  Box,
  Clock,
  FileBraces,
  Gauge,
  Inbox,
  KeyRound,
  Layers,
  LayoutDashboard,
  Logs,
  type LucideIcon,
  Plug,
  Rows3,
  ScrollText,
  Server,
  Shovel,
  Shuffle,
  Users,
  Workflow,
} from "lucide-react";

import { can, type Role, type User } from "./session";

export interface Section {
  /** The first segment of its path, and of those of its objects. */
  paths: [string, ...string[]];
  label: string;
  icon: LucideIcon;
  group?: string;
  /** Any of them will do. Without any, everyone may see it. */
  roles?: Role[];
}

const ADMIN: Pick<Section, "group" | "roles"> = { group: "Admin", roles: ["administrator"] };

export const SECTIONS: Section[] = [
  { paths: [""], label: "Overview", icon: LayoutDashboard },
  { paths: ["cluster", "nodes"], label: "Cluster", icon: Server, roles: ["monitoring"] },
  { paths: ["queues"], label: "Queues", icon: Layers },
  { paths: ["streams"], label: "Streams", icon: Logs },
  { paths: ["exchanges"], label: "Exchanges", icon: Shuffle },
  { paths: ["flows"], label: "Flows", icon: Workflow, roles: ["flows", "flow-content", "monitoring"] },
  { paths: ["connections"], label: "Connections", icon: Plug, group: "Clients" },
  { paths: ["channels"], label: "Channels", icon: Rows3, group: "Clients" },
  { paths: ["consumers"], label: "Consumers", icon: Inbox, group: "Clients" },
  { paths: ["policies", "operator-policies"], label: "Policies", icon: ScrollText, group: "Admin" },
  {
    paths: ["shovels", "dynamic-shovels"],
    label: "Shovels",
    icon: Shovel,
    ...ADMIN,
    roles: ["policymaker", "monitoring"],
  },
  { paths: ["users"], label: "Users", icon: Users, ...ADMIN },
  { paths: ["permissions"], label: "Permissions", icon: KeyRound, ...ADMIN },
  { paths: ["vhosts"], label: "Virtual hosts", icon: Box, ...ADMIN },
  { paths: ["limits"], label: "Limits", icon: Gauge, group: "Admin" },
  { paths: ["definitions"], label: "Definitions", icon: FileBraces, ...ADMIN },
  { paths: ["history"], label: "History", icon: Clock, ...ADMIN },
];

export const isOpenTo = (user: User, section: Section): boolean => !section.roles || can(user, ...section.roles);

export const sectionOf = (path: string): Section | undefined =>
  SECTIONS.find((section) => section.paths.includes(path.split("/")[0]!));
