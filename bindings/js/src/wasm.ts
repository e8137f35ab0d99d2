// Calls into the WebAssembly module. wasm/src/lib.rs says what each function takes and gives.

import { code } from "./built-wasm.js";

interface Exports {
  memory: WebAssembly.Memory;
  keyfade_reserve(length: number): void;
  keyfade_buffer(): number;
  keyfade_buffer_len(): number;
  keyfade_describe(): number;
  keyfade_add_tag(recipientLength: number): number;
  keyfade_wrap(unixMillis: number): number;
}

/** A recipient or a tag was refused, or no file can be made for it now. The message says why. */
export class KeyfadeError extends Error {
  override name = "KeyfadeError";
}

let loading: Promise<Exports> | undefined;

async function load(): Promise<Exports> {
  const packed = new Blob([Uint8Array.from(atob(code), (character) => character.charCodeAt(0))]);
  const bytes = await new Response(packed.stream().pipeThrough(new DecompressionStream("gzip"))).arrayBuffer();
  return (await WebAssembly.instantiate(bytes)).instance.exports as unknown as Exports;
}

export async function call(parts: Uint8Array[], run: (wasm: Exports) => number): Promise<Uint8Array> {
  const wasm = await (loading ??= load());
  // Any call may grow the memory, which ends earlier views of it.
  const buffer = (): Uint8Array =>
    new Uint8Array(wasm.memory.buffer, wasm.keyfade_buffer(), wasm.keyfade_buffer_len());
  wasm.keyfade_reserve(parts.reduce((sum, part) => sum + part.length, 0));
  let offset = 0;
  for (const part of parts) {
    buffer().set(part, offset);
    offset += part.length;
  }
  if (!run(wasm)) {
    throw new KeyfadeError(new TextDecoder().decode(buffer()));
  }
  return buffer().slice();
}
