// The guide's examples, with the packed package installed outside the checkout.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { PACKAGE, PROGRAMS, keyfade, scratch } from "./support.js";

const guide = readFileSync(join(PACKAGE, "../../docs/browser.md"), "utf8");
const blocks = (label) => Array.from(guide.matchAll(new RegExp(`^\`\`\`${label}\n(.*?)^\`\`\``, "gms")), (it) => it[1]);
const env = { ...process.env, PATH: `${PROGRAMS}:${process.env.PATH}` };
const run = (program, ...words) => String(execFileSync(program, words, { cwd: scratch, env }));

test("the examples run from the installed package", () => {
  const packed = run("npm", "pack", "--silent", "--ignore-scripts", PACKAGE).trim();
  writeFileSync(join(scratch, "package.json"), '{"type": "module"}');
  run("npm", "install", "--silent", "--prefer-offline", `./${packed}`);

  run("bash", "-euc", blocks("sh").filter((block) => block.includes("keyfade-dropbox")).join(""));
  assert.match(readFileSync(join(scratch, "index.html"), "utf8"), /"recipient": "age1keyfade1/);
  writeFileSync(join(scratch, "example.js"), blocks("js").join(""));
  run("node", "example.js");
  assert.equal(String(keyfade("decrypt -i key --keep tip.age")), "for your eyes only");

  writeFileSync(join(scratch, "typed.ts"), 'import { KeyfadeRecipient } from "keyfade";\nexport const it: string = (await KeyfadeRecipient.parse("")).fingerprint;');
  run(join(PACKAGE, "node_modules/.bin/tsc"), "--strict", "--noEmit", "--skipLibCheck", "--module", "nodenext", "typed.ts");
});
