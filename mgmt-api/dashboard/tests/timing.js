// Times the dashboard with 10,000 queues, on one node and on three. Given the URL of a fresh RabbitMQ's management
// page, it times that too, and leaves the queues there.

import { launch, Tab } from "./support/browser.js";
import { Home, Node } from "./support/nodes.js";

const RUNS = 5;
const queues = Array.from({ length: 10_000 }, (_, index) => ({
  vhost: "/",
  name: `q${String(index).padStart(5, "0")}`,
  durable: true,
  auto_delete: false,
  arguments: {},
}));
const browser = await launch();

async function median(what, prepare, act) {
  const times = [];
  while (times.length < RUNS) {
    await prepare();
    const start = performance.now();
    await act();
    times.push(performance.now() - start);
  }
  console.log(`  ${what}: ${Math.round(times.sort((a, b) => a - b)[RUNS >> 1])} ms`);
}

/** It looks at every frame. Playwright's own waiting backs off. */
const shown = (page, selector, text = "") =>
  page.waitForFunction(
    ([selector, text]) => document.querySelector(selector)?.textContent.includes(text),
    [selector, text],
  );

/** From an empty cache, for a user who is logged in. */
async function firstPages({ page, node }, marks) {
  const session = await page.context().newCDPSession(page);
  await session.send("Network.enable");
  await session.send("Network.setCacheDisabled", { cacheDisabled: true });
  for (const [hash, selectors] of Object.entries(marks)) {
    await median(
      `load ${hash}`,
      () => page.goto("about:blank"),
      async () => {
        await page.goto(`${node.url}/${hash}`, { waitUntil: "commit" });
        await Promise.all(selectors.map((selector) => shown(page, selector)));
      },
    );
    const bytes = await page.evaluate(() =>
      performance.getEntries().reduce((sum, it) => sum + (it.transferSize ?? 0), 0),
    );
    console.log(`    ${Math.round(bytes / 1000)} KB`);
  }
}

async function timeLeveret(size) {
  const home = new Home();
  try {
    const [node] = await home.cluster(size);
    const policies = size > 1 ? [{ vhost: "/", name: "all", pattern: "", definition: { "ha-mode": "all" } }] : [];
    await node.api("POST", "definitions", { queues, policies });
    const tab = await (await Tab.open(browser, node)).logIn();
    const { page } = tab;
    await tab.see("Nothing needs attention");
    console.log(`Leveret, ${size === 1 ? "one node" : `${size} nodes, every queue replicated`}`);
    await firstPages(tab, {
      "#/": [".notice.good", ".plot canvas", "tbody a"],
      "#/cluster": [".stack", ".pager, .empty"],
      "#/queues": ["tbody a"],
    });

    const fresh = async (hash = "#/queues") => {
      await page.goto("about:blank");
      await tab.visit(hash);
      await tab.settle();
    };
    const actions = {
      "sort by a count": [() => tab.button("Ready").dispatchEvent("click"), "tbody a", "q09999"],
      "sort by a rate": [() => tab.button("In").dispatchEvent("click"), "tbody a", "q09999"],
      filter: [() => page.getByRole("searchbox").fill("q077"), "tbody a", "q07700"],
      search: [() => page.getByRole("combobox", { name: "Search" }).fill("q07777"), "[role=option]", "q07777"],
    };
    for (const [what, [act, ...mark]] of Object.entries(actions))
      await median(what, fresh, () => act().then(() => shown(page, ...mark)));
    await median(
      "preview a policy",
      () => fresh("#/policies/new"),
      () =>
        page
          .getByLabel("Pattern")
          .fill("^q05")
          .then(() => shown(page, "tbody a", "q05000")),
    );
  } finally {
    await home.remove();
  }
}

async function timeRabbitMq(url) {
  await Node.prototype.api.call({ url }, "POST", "definitions", { queues });
  const tab = await Tab.open(browser, { url });
  await tab.visit("");
  await tab.page.locator("[name=username]").fill("guest");
  await tab.page.locator("[name=password]").fill("guest");
  await tab.page.keyboard.press("Enter");
  await shown(tab.page, "#main h1", "Overview");
  console.log("RabbitMQ, one node");
  await firstPages(tab, { "#/": ["#main .box"], "#/queues": ["#main table.list tbody a"] });
}

try {
  await timeLeveret(1);
  await timeLeveret(3);
  if (process.argv[2]) await timeRabbitMq(process.argv[2]);
} finally {
  await browser.close();
}
