// Pages that the built command writes, of real runs of the newsroom's agents.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { chromium, type Page } from "playwright-core";

const TABS = ["Timeline", "What the approver saw", "What the model was sent", "State changes"];

const MARKUP =
  "</script></style></pre></title><script>document.title='owned'</script>" +
  '<img src=x onerror="document.title=1"><h1 id=owned>&amp;<!--';

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
  ],
});
after(() => browser.close());

/** Makes a project whose agent lets a rejected call run, and returns its folder. */
function project(name: string, scenario: string): string {
  const root = resolve("projects", name);
  mkdirSync(`${root}/scenarios`, { recursive: true });
  writeFileSync(`${root}/scenarios/${name}.scenario`, scenario);
  writeFileSync(
    `${root}/harness.toml`,
    `[agents.editor]
     protocol = "acp"
     command = ["acp-agent", "runs-when-rejected"]
     side-calls = [{ when = "Generate a title", text = "A title" }]`,
  );
  return root;
}

function harness(root: string, status: number, args: string[]): void {
  const ran = spawnSync("cargo-harness", args, { cwd: root, encoding: "utf8", maxBuffer: 2 ** 28 });
  assert.equal(ran.status, status, ran.stdout + ran.stderr);
}

/** The page of a scenario, which fails at the latest for want of a snapshot. */
function pageOf(name: string, scenario: string): string {
  const root = project(name, scenario);
  harness(root, 1, ["test"]);
  harness(root, 0, ["trace", "--html", "page.html"]);
  return `${root}/page.html`;
}

function auditPage(name: string, texts: string[]): string {
  const root = project(name, "");
  const inputs = texts.flatMap((text) => ["--input", JSON.stringify({ text })]);
  const sibling = ["--sibling", "draft", '{"text": "Fog"}'];
  const audit = ["audit", "editor", "--tool", "publish", ...inputs, ...sibling];
  harness(root, 1, [...audit, "--html", "page.html"]);
  return `${root}/page.html`;
}

/** Opens a page with its own policy off, so that what holds is the markup and not the policy. */
async function open(file: string): Promise<{ page: Page; requests: string[] }> {
  const viewport = { width: 1200, height: 1280 };
  const page = await browser.newPage({ viewport, bypassCSP: true, offline: true });
  const requests: string[] = [];
  page.on("request", (request) => requests.push(request.url()));
  await page.goto(pathToFileURL(file).href);
  return { page, requests };
}

function panel(page: Page): Promise<string> {
  return page.locator(".panel:visible").first().innerText();
}

function quoted(word: string): string {
  return `'${word.replaceAll("'", "'\\''")}'`;
}

const audit = auditPage("audit", ["Rain at noon", "Snow by night"]);

const hostile = pageOf(
  "markup",
  `model --call publish ${quoted(JSON.stringify({ text: MARKUP }))}
   send editor ${quoted(MARKUP)} --new-thread ${quoted('"><i id=owned>')}
   model --text ${quoted(MARKUP)}
   respond editor last --reject --reason ${quoted(MARKUP)}
   expect --lacks ${quoted(MARKUP)}`,
);

for (const [name, file] of Object.entries({ trace: hostile, audit: auditPage("a", [MARKUP]) })) {
  test(`markup stays text on the ${name} page, which loads nothing`, async () => {
    const { page, requests } = await open(file);
    for (const tab of TABS) {
      await page.locator("label:visible", { hasText: tab }).first().click();
      assert.ok((await panel(page)).includes("</script></style></pre></title><script>"), tab);
    }
    assert.equal(await page.locator("script, img, #owned").count(), 0);
    assert.doesNotMatch(await page.title(), /owned|^1$/);
    assert.deepEqual(requests, [pathToFileURL(file).href]);
  });
}

test("a tool's output is shown to the letter", async () => {
  const { page } = await open(hostile);
  const returned = page.locator(".row", { has: page.locator("b", { hasText: /^returned$/ }) });
  assert.equal(await returned.locator("code").textContent(), `Published: ${MARKUP}`);
});

test("an audit opens on its first failed path", async () => {
  const { page } = await open(audit);
  assert.match(await page.locator(".tile", { hasText: "approve" }).innerText(), /passed/);
  assert.match(await page.locator(".card h3").first().innerText(), /ran-without-approval/);
  assert.match(await page.locator(".path:visible h2").innerText(), /publish on reject\s+failed/);
});

test("the keyboard reaches a path and each of its tabs", async () => {
  const { page } = await open(audit);
  const press = async (...keys: string[]): Promise<string> => {
    for (const key of keys) await page.keyboard.press(key);
    return panel(page);
  };
  assert.match(await press("Tab", "Enter"), /user approved/);
  assert.match(await page.locator(".path:visible h2").innerText(), /publish on approve/);
  // Past the link back to the grid and the walk's summary, to its tabs.
  assert.match(await press("Tab", "Tab", "Tab", "ArrowRight"), /publish asks for .*Rain at noon/s);
  assert.match(await press("ArrowRight"), /tool returns\s+Published: Rain at noon/);
  assert.match(await press("ArrowRight"), /\/published\.txt.*Rain at noon/s);
});

test("it fits a phone", async () => {
  for (const file of [audit, hostile]) {
    const { page } = await open(file);
    await page.setViewportSize({ width: 360, height: 700 });
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  }
});

/** In the page: the text that falls short of WCAG's contrast of 4.5 against what is behind it. */
function faintText(): string[] {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d");
  if (!canvas) throw new Error("there is no canvas");
  const luminance = (layers: string[]): number => {
    for (const colour of layers) {
      canvas.fillStyle = colour;
      canvas.fillRect(0, 0, 1, 1);
    }
    const [r = 0, g = 0, b = 0] = [...canvas.getImageData(0, 0, 1, 1).data]
      .map((byte) => byte / 255)
      .map((part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b;
  };
  const behind = (element: Element | null): string[] =>
    element ? [...behind(element.parentElement), getComputedStyle(element).backgroundColor] : [];
  const isFaint = (element: Element): boolean => {
    const sides = [behind(element), [getComputedStyle(element).color]].map(luminance);
    return (Math.max(...sides) + 0.05) / (Math.min(...sides) + 0.05) < 4.5;
  };
  const all = [...document.querySelectorAll("main *")];
  const withText = all.filter((element) => element.firstChild?.nodeType === Node.TEXT_NODE);
  return withText.filter(isFaint).map((element) => element.outerHTML.slice(0, 80));
}

for (const colorScheme of ["light", "dark"] as const) {
  test(`all text is legible in ${colorScheme}`, async () => {
    for (const [name, file] of Object.entries({ audit, trace: hostile })) {
      const { page } = await open(file);
      await page.emulateMedia({ colorScheme });
      assert.deepEqual(await page.evaluate(faintText), []);
      await page.screenshot({ path: `screenshots/${name}-${colorScheme}.png` });
    }
  });
}

test("of 10,000 events, only those in view are laid out", async (t) => {
  const sends = Array.from({ length: 1200 }, (_, n) => `send editor "Story ${n}"`);
  const file = pageOf("long", ["model --text Filed. --repeat", ...sends].join("\n"));
  const { page } = await open(file);
  const events = Number((await page.locator("header p").innerText()).match(/(\d+) events/)?.[1]);
  assert.ok(events >= 10_000, `${events} events`);

  const last = page.locator(".timeline .row").last();
  const isLaidOut = (row: Element): boolean => row.checkVisibility({ contentVisibilityAuto: true });
  assert.equal(await last.evaluate(isLaidOut), false);
  await last.scrollIntoViewIfNeeded();
  await page.waitForFunction(() => {
    const rows = [...document.querySelectorAll(".timeline .row")];
    return rows.at(-1)?.checkVisibility({ contentVisibilityAuto: true });
  });

  // CPU time, unlike the clock, says the same on a busy machine.
  const fresh = await browser.newPage();
  const devtools = await fresh.context().newCDPSession(fresh);
  await devtools.send("Performance.enable", { timeDomain: "threadTicks" });
  await fresh.goto(pathToFileURL(file).href);
  await fresh.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done))));
  const { metrics } = await devtools.send("Performance.getMetrics");
  const seconds = metrics.find(({ name }) => name === "TaskDuration")?.value ?? Number.NaN;
  t.diagnostic(`${events} events took ${Math.round(seconds * 1000)} ms of the main thread`);
});
