// Prints the page's size, and in Chromium the time to wrap a key and to encrypt 200 MB.

import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

import { dropBoxPage } from "keyfade/dropbox";

import { launch, newKey, newName, scratch } from "./support.js";

const [path, large, browser] = [join(scratch, "page.html"), join(scratch, "large"), await launch()];
writeFileSync(large, randomBytes(200e6));

/** From the press of the button to the result, and the longest that a 4 ms timer had to wait meanwhile. */
async function measure(prepare) {
  const page = await browser.newPage();
  await page.goto(pathToFileURL(path).href);
  await page.waitForSelector("#submit");
  await prepare(page);
  const times = await page.evaluate(async () => {
    const start = performance.now();
    let longest = 0;
    document.getElementById("submit").click();
    for (let last = start; document.getElementById("result").hidden; last = performance.now()) {
      await new Promise((resolve) => setTimeout(resolve, 4));
      longest = Math.max(longest, performance.now() - last);
    }
    return [performance.now() - start, longest];
  });
  await page.close();
  return times.map(Math.round);
}

const recipients = { key: newKey("key"), "post-quantum key": newKey("hybrid", "--post-quantum"), name: newName() };
for (const [kind, recipient] of Object.entries(recipients)) {
  const html = await dropBoxPage({ recipient, title: "Tips" });
  writeFileSync(path, html);
  const times = [];
  while (times.length < 5) {
    times.push((await measure((page) => page.fill("#message", "a tip")))[0]);
  }
  console.log(`${kind}: the page has ${Buffer.byteLength(html)} bytes; a new page's first message takes ${times.sort((a, b) => a - b)[2]} ms (median of 5)`);
}
const [total, longest] = await measure((page) => page.setInputFiles("#chooser", large));
console.log(`200 MB: ${total} ms, with a longest pause of ${longest} ms`);
await browser.close();
