import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync, readdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";

import { dropBoxPage } from "keyfade/dropbox";

import { keyfade, launch, newKey, newName, scratch } from "./support.js";

const HOSTILE = `</script><img src=x onerror="alert(1)"> $& <!--`;
const [recipient, browser] = [newKey("key", "--post-quantum"), await launch()];
after(() => browser.close());

/** Opens a page, and collects its errors and whatever it asks the network for. */
async function open(address, options = {}) {
  const page = await browser.newPage(options);
  const [requests, errors] = [[], []];
  page.setDefaultTimeout(60_000);
  page.on("request", (request) => /^(blob|data):/.test(request.url()) || requests.push(request.url()));
  page.on("pageerror", (error) => errors.push(error));
  page.on("console", (line) => /Content.Security/i.test(line.text()) && errors.push(line.text()));
  await page.goto(address);
  await page.waitForSelector("#page:not([hidden]), #refusal:not([hidden])");
  return { page, requests, errors };
}

async function onDisk(settings, change = (html) => html) {
  const path = join(scratch, "page.html");
  writeFileSync(path, change(await dropBoxPage({ recipient, title: "Tips", ...settings })));
  return pathToFileURL(path).href;
}

async function drop(page, files) {
  const dataTransfer = await page.evaluateHandle((files) => {
    const transfer = new DataTransfer();
    files.forEach(([name, bytes]) => transfer.items.add(new File([new Uint8Array(bytes)], name)));
    return transfer;
  }, files.map(([name, bytes]) => [name, [...Buffer.from(bytes)]]));
  await page.dispatchEvent("#zone", "drop", { dataTransfer });
}

async function saved(page, press = () => page.click("#save")) {
  const [download] = await Promise.all([page.waitForEvent("download"), press()]);
  return { name: download.suggestedFilename(), bytes: readFileSync(await download.path()) };
}

test("a file dropped on a page on disk opens with the command, and nothing is loaded", async () => {
  const address = await onDisk({ title: HOSTILE });
  const [{ page, requests, errors }, contents] = [await open(address), randomBytes(150_000)];
  assert.equal(await page.textContent("h1"), HOSTILE);
  assert.equal(await page.textContent("#fingerprint"), JSON.parse(keyfade("inspect --json key")).fingerprint);
  await drop(page, [[`${HOSTILE}.PDF`, contents]]);
  assert.equal(await page.textContent("#files bdi"), `${HOSTILE}.PDF`);
  await page.click("#submit");
  const { name, bytes } = await saved(page);
  assert.match(name, /^drop-[\da-f]{12}\.pdf\.age$/);
  assert.deepEqual(keyfade("decrypt -i key", bytes), contents);
  assert.deepEqual([requests, errors, await page.locator("img").count()], [[address], [], 0]);
});

test("a message to a name is sent by keyboard alone, on a narrow screen", async () => {
  const address = await onDisk({ recipient: newName(), title: "W".repeat(80) });
  const { page } = await open(address, { viewport: { width: 320, height: 568 } });
  assert.equal(await page.textContent("#identity"), "ann@example.com");
  await page.keyboard.press("Tab");
  await page.keyboard.type("héllo");
  for (const key of ["Tab", "Tab", "Enter"]) {
    await page.keyboard.press(key);
  }
  await page.waitForSelector("#save");
  await page.keyboard.press("Tab");
  const { bytes } = await saved(page, () => page.keyboard.press("Enter"));
  assert.equal(String(keyfade("decrypt -i ann.key", bytes)), "héllo");
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 320);
});

test("several items become an archive whose names stay in its folder and apart", async () => {
  const { page } = await open(await onDisk());
  await page.fill("#message", "words");
  await drop(page, [["../up", "1"], ["Message.txt", "2"], ["..", "3"], ["removed", "4"], ["empty", ""]]);
  await page.getByRole("button", { name: "Remove removed" }).click();
  await page.click("#submit");
  const { name, bytes } = await saved(page);
  assert.match(name, /\.zip\.age$/);
  writeFileSync(join(scratch, "all.zip"), keyfade("decrypt -i key", bytes));
  execFileSync("python3", ["-m", "zipfile", "-e", "all.zip", "all"], { cwd: scratch });
  const contents = (file) => [file, String(readFileSync(join(scratch, "all", file)))];
  assert.deepEqual(Object.fromEntries(readdirSync(join(scratch, "all")).map(contents)), {
    "message.txt": "words",
    ".._up": "1",
    "2-Message.txt": "2",
    _: "3",
    empty: "",
  });
});

test("a result is posted, and one that fails can be sent again unchanged", async (context) => {
  const [html, posts] = [await dropBoxPage({ recipient, title: "Tips", upload: "/drop" }), []];
  const statuses = [500, 302, 201];
  const server = createServer(async (request, response) => {
    if (request.method === "POST") {
      posts.push(await buffer(request));
      response.writeHead(statuses.shift(), { location: "/login" });
    }
    response.end(request.method === "GET" ? html : "");
  }).listen(0, "127.0.0.1");
  context.after(() => server.close().closeAllConnections());
  await once(server, "listening");

  const { page, errors } = await open(`http://127.0.0.1:${server.address().port}/`);
  await page.fill("#message", "a tip");
  await page.click("#submit");
  for (const failure of ["error 500", "redirected"]) {
    await page.getByText(failure).waitFor();
    assert.ok(await page.isVisible("#save"));
    await page.click("#retry");
  }
  await page.getByText("Sent, as").waitFor();
  assert.deepEqual([posts, errors], [Array(3).fill(posts[0]), []]);
  assert.equal(String(keyfade("decrypt -i key", posts[0])), "a tip");
});

test("the page says why it refuses its recipient, an empty form or a wrong clock", async () => {
  const damaged = await open(await onDisk({}, (html) => html.replace(/("age1keyfade1.{50})./, "$1")));
  assert.match(await damaged.page.textContent("#refusal"), /cannot use the recipient/);
  assert.ok(!(await damaged.page.isVisible("#submit")));

  const { page } = await open(await onDisk());
  await page.click("#submit");
  assert.match(await page.textContent("#status"), /Write a message/);
  await page.clock.setFixedTime(new Date("2020-01-01"));
  await page.fill("#message", "kept");
  await page.click("#submit");
  assert.match(await page.textContent("#status"), /date/);
  assert.equal(await page.inputValue("#message"), "kept");
});

test("an upload address cannot add to the page's policy, or be a script", async () => {
  for (const upload of ["javascript:alert(1)", "//host/x", "/\\host", "http://a;b/", "https://u:p@host/", "", "drop"]) {
    await assert.rejects(dropBoxPage({ recipient, title: "Tips", upload }), /upload address/, upload);
  }
});
