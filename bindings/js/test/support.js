// Keys from the real command, and a real browser.

import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";

import { chromium } from "playwright-core";

export const PACKAGE = resolve(import.meta.dirname, "..");
export const PROGRAMS = resolve(PACKAGE, "../../target/debug");
export const scratch = mkdtempSync(join(tmpdir(), "keyfade-"));
process.on("exit", () => rmSync(scratch, { recursive: true }));

export function keyfade(words, input) {
  const options = { cwd: scratch, input, maxBuffer: 1 << 30, stdio: "pipe" };
  return execFileSync(join(PROGRAMS, "keyfade"), ["-q", ...words.split(" ")], options);
}

/** Makes a key in the scratch directory, and returns its recipient. */
export function newKey(name, options = "") {
  keyfade(`keygen -o ${name} --window 30d ${options}`.trim());
  return String(keyfade(`recipient ${name}`));
}

/** Makes ann.key under a new authority, and returns her recipient. */
export function newName() {
  keyfade("authority init -o org");
  keyfade("authority issue org ann@example.com -o ann.key");
  return String(keyfade("recipient --authority org/authority.pub --to ann@example.com"));
}

export function launch() {
  const executablePath = String(execFileSync("which", ["chromium"])).trim();
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}
