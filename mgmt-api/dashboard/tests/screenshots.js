// Saves a picture of every view of a busy cluster, in both themes and on a phone, in the folder that is named.
// The one of a flow's canvas goes into the docs.

import { copyFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

import { launch, Tab } from "./support/browser.js";
import { Home } from "./support/nodes.js";
import { Shop } from "./support/shop.js";

const LOOKS = {
  light: { colorScheme: "light" },
  dark: { colorScheme: "dark" },
  phone: { viewport: { width: 390, height: 844 }, isMobile: true, hasTouch: true },
};

const [folder = "screenshots", home, browser] = [process.argv[2], new Home(), await launch()];
const shop = await Shop.open(await home.cluster(3));
const trade = (async () => {
  for (let tick = 0; !shop.isClosing; tick += 1) {
    await Promise.all([shop.sell(Math.round(90 + 35 * Math.sin(tick / 50) + 20 * Math.sin(tick / 17))), sleep(100)]);
  }
})().catch(() => {});
try {
  // For the charts to fill.
  await sleep(65_000);
  for (const [look, options] of Object.entries(LOOKS)) {
    const tab = await Tab.open(browser, home.nodes[0], options);
    const save = (name) => tab.page.screenshot({ path: `${folder}/${name}-${look}.png`, fullPage: true });
    await tab.visit("");
    await tab.settle();
    await save("login");
    await tab.logIn();
    for (const [name, hash] of Object.entries(await Shop.views(tab.node))) {
      await tab.visit(hash);
      await tab.settle();
      // A rate takes two readings.
      await sleep(name === "flow" ? 4500 : 300);
      await save(name);
    }
    tab.assertNoFaults();
    await tab.page.close();
  }
  copyFileSync(`${folder}/flow-light.png`, new URL("../../../docs/canvas.png", import.meta.url));
} finally {
  await Promise.all([shop.close(), trade, browser.close()]);
  await home.remove();
}
