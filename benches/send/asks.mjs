// Keeps the viewer's first page open for asks.rs, and prints the id of each ask as it appears there.
import { once } from "node:events";
import { createRequire } from "node:module";

/** @type {typeof import("playwright-core")} */
const { chromium } = createRequire(import.meta.url)(process.env.PLAYWRIGHT ?? "playwright-core");
const browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
const page = await browser.newPage();
page.on("console", (message) => console.log(message.text()));

await page.goto(process.argv[2] ?? "");
await page.evaluate(() => {
  new MutationObserver(() => {
    for (const { id } of document.querySelectorAll("article.ask")) console.log(id.replace("a-", ""));
  }).observe(document.body, { childList: true, subtree: true });
  console.log("open");
});
await once(process.stdin.resume(), "end");
await browser.close();
