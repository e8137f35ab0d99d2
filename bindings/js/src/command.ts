#!/usr/bin/env node

import { readFileSync } from "node:fs";
import { parseArgs } from "node:util";

import { dropBoxPage } from "./dropbox.js";
import { KeyfadeError, KeyfadeRecipient } from "./index.js";

const USAGE = `Usage: keyfade-dropbox (-r RECIPIENT | -R FILE) --title TEXT [--upload ADDRESS] >PAGE.html

Writes a page on which a source encrypts files or a message, and saves or posts the result.

  -r, --recipient RECIPIENT    What \`keyfade recipient\` prints
  -R, --recipients-file FILE   A file with one recipient, such as a key's recipient.txt
      --title TEXT             The page's heading
      --upload ADDRESS         Where to POST each result: a URL, or a path on the page's own server`;

async function run(): Promise<number> {
  const { values } = parseArgs({
    options: {
      recipient: { type: "string", short: "r", multiple: true, default: [] },
      "recipients-file": { type: "string", short: "R", multiple: true, default: [] },
      title: { type: "string" },
      upload: { type: "string" },
      help: { type: "boolean", short: "h" },
    },
  });
  const [recipient, ...others] = [...values.recipient, ...values["recipients-file"].map((path) => readFileSync(path))];
  if (values.help || recipient === undefined || others.length > 0 || !values.title) {
    (values.help ? console.log : console.error)(USAGE);
    return values.help ? 0 : 2;
  }
  process.stdout.write(await dropBoxPage({ recipient, title: values.title, upload: values.upload }));
  console.error(`keyfade-dropbox: the page shows the fingerprint ${(await KeyfadeRecipient.parse(recipient)).fingerprint}`);
  return 0;
}

process.exitCode = await run().catch((error: NodeJS.ErrnoException) => {
  console.error(`keyfade-dropbox: ${error.message}`);
  return error instanceof KeyfadeError ? 5 : error.code?.startsWith("ERR_PARSE_ARGS") ? 2 : 1;
});
