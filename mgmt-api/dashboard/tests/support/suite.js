import { after, afterEach, before } from "node:test";

import { launch, Tab } from "./browser.js";
import { Home } from "./nodes.js";

/** Gives the tests of a file a browser and a home for nodes, and fails each in which a tab has noted a fault. */
export function suite(setUp) {
  const [home, tabs] = [new Home(), []];
  let browser;
  async function open(node, options) {
    tabs.push(await Tab.open(browser, node, options));
    return tabs.at(-1);
  }
  before(async () => {
    browser = await launch();
    await setUp({ home, open });
  });
  afterEach(() => tabs.forEach((tab) => tab.assertNoFaults()));
  after(async () => {
    await browser?.close();
    await home.remove();
  });
  return { home, open };
}
