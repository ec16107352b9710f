// Acts in the viewer for tests/process/real/console.rs. Each line that it prints is a cue, which that
// test answers with a line once it has done or checked its part.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

/** @typedef {import("playwright-core").Locator} Locator */

/** @type {typeof import("playwright-core")} */
const { chromium } = createRequire(import.meta.url)(process.env.PLAYWRIGHT ?? "playwright-core");
const [scenario = "", url = ""] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
const input = createInterface({ input: process.stdin });
const replies = input[Symbol.asyncIterator]();

/** @type {string[]} */
const faults = [];
page.on("pageerror", (error) => faults.push(error.message));

/** @param {string} line */
async function cue(line) {
  console.log(line);
  await replies.next();
}

/** @param {string} path */
async function open(path) {
  const base = await page.locator("html").getAttribute("data-base");
  await page.goto(new URL(base + path, url).href);
}

/** @param {string} text */
const ask = (text) => page.locator("article.ask", { hasText: text });

/** @param {Locator} element */
async function boxOf(element) {
  const box = await element.boundingBox();
  assert.ok(box);
  return box;
}

/**
 * Presses a button. One that is folded away is unfolded first, and must not be visible before that.
 * @param {Locator} within
 * @param {string} label
 * @param {{folded?: boolean, text?: string}} options
 */
async function press(within, label, { folded = false, text } = {}) {
  const form = within.locator("form.control", { has: page.locator(`button >> text="${label}"`) });
  await form.waitFor({ state: "attached" });
  assert.equal(await form.isHidden(), folded, label);
  if (folded) await within.locator("summary", { hasText: label }).click();
  if (text) await form.locator("[name=text]").fill(text);
  const [answer] = await Promise.all([page.waitForResponse("**/act"), form.locator("button").click()]);
  assert.ok(answer.ok(), `${label}: ${answer.status()}`);
}

/**
 * With SCREENSHOTS set to a folder, saves the page at both widths, in both themes and languages.
 * @param {string} name
 */
async function capture(name) {
  if (!process.env.SCREENSHOTS) return;
  for (const language of ["zh", "en"]) {
    await page.click("#language");
    await page.locator(`html[lang^=${language}]`).waitFor();
    for (const width of [390, 1280]) {
      await page.setViewportSize({ width, height: 800 });
      for (const colorScheme of /** @type {const} */ (["dark", "light"])) {
        await page.emulateMedia({ colorScheme });
        await page.evaluate(() => scrollTo(0, 0));
        await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${language}-${width}-${colorScheme}.png`, fullPage: true });
      }
    }
  }
}

async function answersEachKindOfAsk() {
  await ask("review").waitFor();
  assert.match(await page.title(), /^\(7\) /);
  await capture("needs");

  await page.setViewportSize({ width: 390, height: 800 });
  const permission = ask("wants to use");
  assert.match(await permission.innerText(), /ls⟨U\+202E⟩ <img src=x onerror=alert\(1\)>\n⟨99 × U\+000A⟩\nrm -rf ~/);
  assert.equal(await page.locator("main img").count(), 0);
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 390);
  // A reason that is typed holds back the button that allows, and Enter in its field must not reach that.
  await permission.getByLabel("A reason").fill("Not that");
  await permission.getByRole("button", { name: "Allow once" }).press("Enter");
  await page.getByText("This button does not send what you have typed").waitFor();
  await permission.getByLabel("A reason").press("Enter");
  await cue("denied");
  await permission.waitFor({ state: "detached" });

  await ask("Which schema?").getByLabel("Your answer").focus();
  await page.keyboard.type("The old/one");
  await cue("ask again");
  await ask("One more?").waitFor();
  await page.keyboard.press("Control+Enter");
  await cue("pushed The old/one");
  await page.waitForFunction(() => document.activeElement?.matches("article.ask, #needs"));

  await press(ask("Which colour?"), "Green");
  await cue("pushed Green");
  await press(ask("One more?"), "Dismiss");
  await cue("pushed was dismissed");
  await press(ask("invites"), "Accept");
  await press(ask("has written a rule"), "Confirm");
  await press(ask("has failed"), "Retry", { folded: true, text: "Mind the locale" });
  await press(ask("waits to be accepted"), "Accept");
  await cue("answered");
  await page.waitForFunction(() => !document.title.startsWith("("));
  await page.setViewportSize({ width: 1280, height: 800 });
}

async function dismissesFailedMailInOneRow() {
  const row = page.locator("li.need", { hasText: "failed mail" });
  assert.match(await row.innerText(), /25 messages/);
  await press(row, "Dismiss");
  await row.waitFor({ state: "detached" });
}

async function writesAndSteers() {
  await press(page.locator("#sessions tr", { hasText: "ann" }), "Write", { folded: true, text: "Take a break" });
  await cue("pushed Take a break");

  await page.locator("#collabs a", { hasText: "plan" }).click();
  await press(page.locator("#conversation"), "Send", { text: "Lunch at noon" });
  await page.locator("article.message", { hasText: "Lunch at noon" }).waitFor();

  await page.locator("#column-blocked h4 a").click();
  await capture("task");
  await press(page.locator("#task"), "Cancel the task", { folded: true });
  await page.locator("h1", { hasText: "cancelled" }).waitFor();
  await press(page.locator("#task"), "Retry", { folded: true });
  await page.locator("h1", { hasText: "waiting" }).waitFor();

  await page.goBack();
  await page.locator("#roster li", { hasText: "w2" }).getByRole("link", { name: "Log" }).click();
  await page.locator("#log", { hasText: "Compiling the parser" }).waitFor();
  await page.goBack();
  await press(page.locator("#roster li", { hasText: "w2" }), "Release", { folded: true });
  await cue("released");
}

async function changesTheMemory() {
  await open("/memory/1/rules");
  const rule = page.locator("article", { hasText: "Never rebase main" });
  await press(page.locator("#add"), "Add a rule", { folded: true, text: "Never rebase main" });
  await cue("remembered Never rebase main");
  await cue("write a rule");
  await press(page.locator("article", { hasText: "Squash each branch" }), "Confirm as mine");
  await cue("remembered Squash each branch");
  await capture("memory");
  await press(rule, "Retract", { folded: true });
  await rule.waitFor({ state: "detached" });
  await open("/memory/1/rules?all=true");
  await press(rule, "Erase", { folded: true });
  await cue("erased Never rebase main");
  await open("/history");
  assert.match(await page.locator("tbody").innerText(), /^Erased .*viewer @desk/);
}

async function staysLivePastThreeHundredMessagesAndAReload() {
  await open("/");
  await page.locator("#collabs a", { hasText: "chat" }).click();
  await cue("say 150");
  const reading = page.locator("article.message", { hasText: "line 140." });
  await page.locator("article.message", { hasText: "line 150." }).waitFor();
  await reading.evaluate((message) => message.scrollIntoView());
  const { y } = await boxOf(reading);
  await cue("say 400");
  await page.locator("#arrived").waitFor();
  await page.locator("#newer").waitFor();
  assert.ok(Math.abs((await boxOf(reading)).y - y) < 2);

  await page.reload();
  await reading.waitFor();
  await page.waitForFunction(() => history.scrollRestoration === "auto");
  assert.ok(Math.abs((await boxOf(reading)).y - y) < 2, "a reload keeps the place");
  await cue("say 401");
  await page.click("#arrived");
  await page.locator("article.message", { hasText: "line 401." }).waitFor();
  await cue("say 402");
  await page.locator("article.message", { hasText: "line 402." }).waitFor();
}

async function ignoresAnotherProgramOnItsPort() {
  const other = createServer((_, response) => {
    response.end('<html data-mark="0" data-secret="0"><div id="core"></div><b id="count"></b><main id="main">Planted</main>');
  });
  await once(other.listen(Number(new URL(url).port), "127.0.0.1"), "listening");
  // By the second poll, the page has dealt with the first answer.
  await once(other, "request");
  await once(other, "request");
  other.close().closeAllConnections();
  assert.doesNotMatch(await page.locator("main").innerText(), /Planted/);
}

async function outlastsItsViewerAndItsCore() {
  const lost = page.locator("#lost");
  await page.locator("#conversation textarea").fill("Typed before the restart");
  await cue("hang the viewer");
  await lost.waitFor();
  await cue("stop the viewer");
  await ignoresAnotherProgramOnItsPort();
  await cue("start the viewer");
  await lost.waitFor({ state: "hidden" });
  await press(page.locator("#conversation"), "Send");
  await cue("pushed Typed before the restart");
  await page.reload();

  await cue("stop the core");
  const banner = page.locator("#no-core");
  await banner.waitFor();
  assert.ok((await page.evaluate(() => scrollY)) > 1000 && (await boxOf(banner)).y < 100);
  await open("/search?q=line");
  await press(banner, "Start it");
  await banner.waitFor({ state: "detached" });
}

/** This comes last, because the clock stays changed. */
async function showsYesterdaysBoardAtBothWidths() {
  await page.clock.setFixedTime(Date.now() + 86_400_000);
  await open("/");
  await page.locator("#collabs a", { hasText: "plan" }).click();
  await capture("board");
  // With many columns, each card is narrow.
  for (const width of [820, 390]) {
    await page.setViewportSize({ width, height: 800 });
    assert.ok((await boxOf(page.locator(".column .who").first())).height < 30, "a holder's name is on one line");
  }
  await page.evaluate(() => scrollTo(0, 0));
  assert.ok((await boxOf(page.locator("#conversation"))).y < 1100);
}

/** The viewer is on the paired station. The worker is the real Claude Code. */
async function allowsOneCommandAndDeniesAnother() {
  await cue("assign allowed");
  assert.match(await ask("touch ~/allowed").innerText(), /@desk[^]*"w" wants to use "Bash"/);
  await cue("has not run allowed");
  await press(ask("touch ~/allowed"), "Allow once");
  await cue("assign denied");
  await press(ask("touch ~/denied"), "Deny", { text: "Not today" });
  await cue("is told");

  await page.locator("#stations a", { hasText: "desk" }).click();
  await capture("station");
  await page.getByRole("link", { name: "Log" }).click();
  await page.locator("#log", { hasText: "Not today" }).waitFor();
  await page.goBack();
  await page.getByRole("link", { name: "denied" }).click();
  await press(page.locator("#task"), "Cancel the task", { folded: true });
}

try {
  await page.goto(url);
  if (scenario === "permission") {
    await allowsOneCommandAndDeniesAnother();
  } else {
    await answersEachKindOfAsk();
    await dismissesFailedMailInOneRow();
    await writesAndSteers();
    await changesTheMemory();
    await staysLivePastThreeHundredMessagesAndAReload();
    await outlastsItsViewerAndItsCore();
    await showsYesterdaysBoardAtBothWidths();
  }
  assert.deepEqual(faults, []);
} finally {
  input.close();
  await browser.close();
}
