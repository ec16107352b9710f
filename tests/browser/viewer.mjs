// Drives the viewer for tests/process/real/watching.rs. Each line that it prints is a cue for a session there.
import assert from "node:assert/strict";
import { createServer } from "node:http";
import { createRequire } from "node:module";

const { chromium } = createRequire(import.meta.url)(process.env.PLAYWRIGHT);
const [url, collab, group, markup] = process.argv.slice(2);
const { origin } = new URL(url);
const browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
const context = await browser.newContext({ permissions: ["clipboard-read", "clipboard-write"] });
const page = await context.newPage();

/** The start of each page's address, once the browser has been let in. */
let base = "";
const faults = [];
page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
page.on("pageerror", (error) => faults.push(error.message));
context.on("request", (request) => request.url().startsWith(`${origin}/`) || faults.push(request.url()));

async function staysLiveWithoutLosingItsReader() {
  await page.goto(`${base}/collab/${collab}`);
  await page.evaluate(() => (window.isSamePage = true));
  console.log("say followed");
  const followed = page.locator("article", { hasText: "followed" });
  await followed.waitFor();
  assert.ok((await followed.boundingBox()).y < page.viewportSize().height, "a reader at the end follows");

  const oldest = page.locator("article.message .text").first();
  await oldest.scrollIntoViewIfNeeded();
  await oldest.selectText();
  await page.locator("#events summary").evaluate((summary) => summary.click());
  const reading = () => page.evaluate(() => [scrollY, getSelection().toString(), document.getElementById("events").open, window.isSamePage]);
  const before = await reading();
  console.log("say meanwhile");
  await page.locator(".text", { hasText: "meanwhile" }).waitFor({ state: "attached" });
  assert.deepEqual(await reading(), before);
  assert.match(before[1], /filler/);
  await page.click("#arrived");
  assert.ok((await page.locator(".text", { hasText: "meanwhile" }).boundingBox()).y < page.viewportSize().height);

  await page.goto(`${base}/collab/${group}`);
  const first = page.locator("#conversation article.message").first();
  await page.locator("#conversation").evaluate((part) => part.scrollIntoView());
  const { y } = await first.boundingBox();
  console.log("finish");
  await page.locator("#column-review article").waitFor();
  assert.equal(await page.locator("#column-assigned article").count(), 8);
  assert.ok(Math.abs((await first.boundingBox()).y - y) < 2, "a task's move leaves the reader's place");
  assert.equal(await page.locator("#timeline svg.warn").count(), 1);
}

async function showsAMessageRawAcrossUpdates() {
  await page.goto(`${base}/collab/${collab}`);
  console.log("say **marked**");
  const message = page.locator("article", { hasText: "marked" });
  await message.getByText("Raw").click();
  console.log("say afterwards");
  await page.locator("article", { hasText: "afterwards" }).waitFor();
  assert.ok((await message.innerText()).includes("**marked**") && (await message.locator("strong").isHidden()));
}

async function sendsNoSecretToAnotherPort() {
  const heard = [];
  const server = createServer((request, response) => response.end(String(heard.push(request.rawHeaders))));
  await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
  const other = `http://127.0.0.1:${server.address().port}/`;
  await page.goto(`${base}/`);
  const [{ value }] = await context.cookies(`${base}/`);
  await page.evaluate((other) => void (location.href = other), other);
  await page.waitForURL(other);
  server.close().closeAllConnections();
  assert.ok(heard.length > 0 && [value, new URL(base).pathname].every((secret) => !String(heard).includes(secret)), String(heard));
  assert.equal((await context.request.get(url)).status(), 401, "the address has been used");
}

async function searchesAndCopiesByKeyboard() {
  for (const [words, hits] of [["迁移", 2], ["FILLER 119", 1]]) {
    await page.keyboard.press("/");
    await page.keyboard.insertText(words);
    await page.keyboard.press("Enter");
    await page.waitForURL(`**/search?${new URLSearchParams({ q: words })}`);
    assert.equal(await page.locator("a.hit").count(), hits);
  }
  await page.locator("a.hit").press("Enter");
  assert.match(await page.locator("article:target").innerText(), /filler 119/);

  await page.goto(`${base}/memory/1/threads`);
  await page.locator(".head .copy").press("Enter");
  await page.locator("[data-copied]").waitFor();
  assert.match(await page.evaluate(() => navigator.clipboard.readText()), /^tp_[0-9a-f]+$/);
}

async function opensEveryPageAtPhoneWidth() {
  await page.setViewportSize({ width: 375, height: 700 });
  const paths = new Set(["/", "/search?q=onerror"].map((path) => new URL(base).pathname + path));
  let withMarkup = 0;
  for (const path of paths) {
    assert.ok((await page.goto(origin + path)).ok(), path);
    const found = await page.evaluate(() => ({
      made: window.x ?? document.querySelector("main :is(img, script, style, [onerror], [style], [href^=javascript])")?.outerHTML,
      overflow: document.documentElement.scrollWidth - innerWidth,
      links: [...document.querySelectorAll("a[href^='/']")].map((link) => link.getAttribute("href")),
      text: document.querySelector("main").textContent,
    }));
    assert.ok(!found.made && found.overflow <= 0, `${path}: ${found.made}, ${found.overflow} px too wide`);
    withMarkup += found.text.includes(markup);
    found.links.filter((link) => !/[?&](at|from)=/.test(link)).forEach((link) => paths.add(link.split("#")[0]));
  }
  assert.ok(paths.size >= 17 && withMarkup >= 12, `${withMarkup} of ${[...paths]}`);
}

async function changesLanguageAndTheme() {
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  await page.goto(`${base}/`);
  const light = await background();
  await page.click("#theme");
  await page.click("#language");
  await page.getByText("等你处理").waitFor();
  assert.notEqual(await background(), light);
}

try {
  await page.goto(url);
  base = page.url().replace(/\/$/, "");
  assert.ok(!base.includes("ticket"), "the ticket has become a cookie");
  await staysLiveWithoutLosingItsReader();
  await showsAMessageRawAcrossUpdates();
  await searchesAndCopiesByKeyboard();
  await opensEveryPageAtPhoneWidth();
  await changesLanguageAndTheme();
  assert.deepEqual(faults, []);
  await sendsNoSecretToAnotherPort();
} finally {
  await browser.close();
}
