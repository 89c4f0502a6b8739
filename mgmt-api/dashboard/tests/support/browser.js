import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";

import { chromium } from "playwright-core";

import { PATIENCE } from "./nodes.js";

export function launch() {
  const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

export const hashOf = (...segments) => `#/${segments.map(encodeURIComponent).join("/")}`;

/** One tab of a user, which notes every console error, pop-up and request to another origin. */
export class Tab {
  faults = [];
  #expected = [];

  static async open(browser, node, options = {}) {
    const context = await browser.newContext({ viewport: { width: 1440, height: 900 }, ...options });
    context.setDefaultTimeout(PATIENCE);
    return new Tab(await context.newPage(), node);
  }

  constructor(page, node) {
    Object.assign(this, { page, node });
    const note = (fault) => this.#expected.some((it) => it.test(fault)) || this.faults.push(fault);
    page.on(
      "console",
      (line) => ["error", "warning"].includes(line.type()) && note(`${line.text()} ${line.location().url}`),
    );
    page.on("pageerror", (error) => note(error.stack));
    page.on("dialog", (dialog) => note(`a pop-up: ${dialog.message()}`) && dialog.dismiss());
    page.on(
      "request",
      (request) => new URL(request.url()).origin === this.node.url || note(`fetched ${request.url()}`),
    );
  }

  /** Chromium logs each request that fails, also one that a test makes fail. */
  expectFailures(pattern) {
    this.#expected.push(new RegExp(`^Failed to load resource.*(${pattern.source})`));
  }

  /** Ends what is expected, too. */
  assertNoFaults() {
    this.#expected = [];
    assert.deepEqual(this.faults.splice(0), []);
  }

  async logIn(user = "guest", password = "guest") {
    if (!this.page.url().startsWith(this.node.url)) await this.page.goto(this.node.url);
    await this.page.getByLabel("User name").fill(user);
    await this.page.getByLabel("Password").fill(password);
    await this.page.keyboard.press("Enter");
    await this.page.getByRole("combobox", { name: "Search" }).waitFor();
    return this;
  }

  async visit(hash) {
    await this.page.goto(`${this.node.url}/${hash}`);
  }

  /** Until nothing is loading. */
  async settle() {
    await this.page.evaluate(() => new Promise(requestAnimationFrame));
    await this.page.waitForFunction(() => document.querySelector("h1") && !document.querySelector(".loading"));
  }

  see(text, within = this.page) {
    return within.getByText(text).first().waitFor();
  }

  button(name, within = this.page) {
    return within.getByRole("button", { name, exact: true });
  }

  link(name, within = this.page) {
    return within.getByRole("link", { name, exact: true });
  }

  card(name) {
    return this.page.getByRole("region", { name, exact: true });
  }

  row(text, within = this.page) {
    return within.locator("tbody tr").filter({ has: this.page.getByText(text, { exact: true }) });
  }

  get dialog() {
    return this.page.getByRole("dialog");
  }

  /** Fills fields by their labels. */
  async fill(values, within = this.dialog) {
    for (const [label, value] of Object.entries(values)) {
      const field = within.getByLabel(label, { exact: true }).last();
      if (typeof value === "boolean") await within.getByLabel(label).setChecked(value);
      else if (await field.evaluate((element) => element.tagName === "SELECT")) await field.selectOption(value);
      else await field.fill(value);
    }
  }

  submit() {
    return this.dialog.locator("footer button").last().click();
  }

  /** Opens the dialog of a button, checks what it says, fills it in, and confirms. */
  async act(label, { within, says, ...values } = {}) {
    await this.button(label, within).first().click();
    if (says) await this.see(says, this.dialog);
    await this.fill(values);
    await this.submit();
    await this.dialog.waitFor({ state: "detached" });
  }
}
