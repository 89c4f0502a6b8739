import { hashOf } from "./browser.js";
import { until } from "./nodes.js";

/** A flow, as one tab shows it and as the node has it. */
export class Canvas {
  constructor(tab, name) {
    Object.assign(this, { tab, name, page: tab.page });
  }

  /** Stores the document first, if there is one. */
  static async open(tab, name, document) {
    const canvas = new Canvas(tab, name);
    if (document) await canvas.store(document);
    await tab.visit(hashOf("flows", "/", name));
    await tab.page.getByRole("heading", { name, exact: true, level: 1 }).waitFor();
    await canvas.pane.waitFor();
    return canvas;
  }

  api(method, rest = "", body) {
    return this.tab.node.api(method, `flows/%2F/${encodeURIComponent(this.name)}${rest}`, body);
  }

  store(document) {
    return this.api("PUT", "?draft=true", document);
  }

  /** Returns the stored document, once this holds of it. */
  saved(holds) {
    return until(`the flow to be such that ${holds}`, async () => {
      const { document } = await this.api("GET");
      return holds(document) && document;
    });
  }

  get pane() {
    return this.page.locator(".board .react-flow__pane");
  }

  component(name) {
    return this.page.getByRole("group", { name: `Component ${name}`, exact: true });
  }

  label(text) {
    return this.page.locator(".wire-label").filter({ has: this.page.getByText(text, { exact: true }) });
  }

  shows(name, text) {
    return this.tab.see(text, this.component(name));
  }

  command(label) {
    return this.tab.button(label, this.tab.card("Palette")).click();
  }

  async menu(target, label) {
    await target.click({ button: "right" });
    await this.page.getByRole("menuitem", { name: label, exact: true }).click();
  }

  /** Confirms the dialog. */
  async apply(values = {}) {
    await this.tab.fill(values);
    await this.tab.submit();
    await this.tab.dialog.waitFor({ state: "detached" });
  }

  async add(type, targetPosition) {
    await this.tab.button("Component").dragTo(this.pane, { targetPosition });
    await this.page.getByLabel("Search the types").last().waitFor();
    await this.page.keyboard.type(type);
    await this.apply();
  }

  async drag(from, to) {
    await this.page.mouse.move(from.x, from.y);
    await this.page.mouse.down();
    await this.page.mouse.move(to.x, to.y, { steps: 4 });
    await this.page.mouse.up();
  }

  /** Drags the arrow, which opens the dialog. */
  async link(from, to) {
    await this.component(from).hover();
    await this.drag(await centreOf(this.component(from).locator(".source")), await centreOf(this.component(to)));
  }

  deselect() {
    return this.pane.click({ position: { x: 5, y: 5 } });
  }

  view(label) {
    return this.tab.link(label, this.page.getByRole("navigation", { name: "Views" })).click();
  }
}

export async function centreOf(locator) {
  const { x, y, width, height } = await locator.boundingBox();
  return { x: x + width / 2, y: y + height / 2 };
}
