// Builds dist/. It needs Rust with the target wasm32-unknown-unknown, and clang.

import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { resolve } from "node:path";
import { gzipSync } from "node:zlib";

import { build } from "esbuild";

process.chdir(import.meta.dirname);
const read = (path) => readFileSync(path, "utf8");
const writeModule = (name, values) => {
  const exported = ([key, value]) => `export const ${key} = ${JSON.stringify(value)};\n`;
  writeFileSync(`dist/${name}.js`, Object.entries(values).map(exported).join(""));
};

// Randomness is an argument of each call, so getrandom needs no back end. Panic messages hold paths,
// which a published page must not take from the machine that built it.
const flags = ['--cfg=getrandom_backend="unsupported"', `--remap-path-prefix=${homedir()}=~`];
const [target, directory] = ["wasm32-unknown-unknown", resolve("../../target/wasm")];
const options = ["--profile=small", `--target=${target}`, `--target-dir=${directory}`];
execFileSync("cargo", ["build", "-q", "--locked", "-p", "keyfade-wasm", ...options], {
  env: { ...process.env, CARGO_ENCODED_RUSTFLAGS: flags.join("\x1f") },
  stdio: "inherit",
});

rmSync("dist", { recursive: true, force: true });
mkdirSync("dist");
const wasm = readFileSync(`${directory}/${target}/small/keyfade_wasm.wasm`);
writeModule("built-wasm", { code: gzipSync(wasm, { level: 9 }).toString("base64") });
execFileSync("npx", ["tsc", "-p", "tsconfig.package.json"], { stdio: "inherit" });

const { outputFiles, metafile } = await build({
  entryPoints: ["page/main.ts"],
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
  legalComments: "none",
  metafile: true,
  write: false,
  plugins: [
    {
      name: "built",
      setup: (it) => it.onResolve({ filter: /built-wasm/ }, () => ({ path: resolve("dist/built-wasm.js") })),
    },
  ],
});
// The page is a copy of these packages, so it carries their licences.
const packageOf = (input) => input.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? [];
const packages = [...new Set(Object.keys(metafile.inputs).flatMap(packageOf))].sort();
const licence = (path) => {
  const file = path.endsWith("client-zip") ? "LICENSE.txt" : "LICENSE";
  return `${path.split("node_modules/").at(-1)}\n${read(`${path}/${file}`)}`;
};
writeModule("built-page", {
  script: outputFiles[0].text,
  style: read("page/style.css"),
  body: read("page/body.html"),
  licences: packages.map(licence).join("\n"),
});
