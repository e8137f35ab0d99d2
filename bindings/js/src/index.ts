import { type Recipient, Stanza } from "age-encryption";

import { KeyfadeError, call } from "./wasm.js";

export { KeyfadeError };

/** No recipient is a fifth as long, and no tag need be. */
const MAX_TEXT_BYTES = 1 << 16;
const FILE_KEY_BYTES = 16;

/** A key that can forget, or a name under an authority, for `Encrypter.addRecipient`. */
export class KeyfadeRecipient implements Recipient {
  /** What `keyfade inspect` prints for it, for people to compare. */
  readonly fingerprint: string;
  /** The identity that it is for, if it is a name and not a key. */
  readonly name: string | undefined;
  readonly #text: string;

  private constructor(description: Uint8Array) {
    const [text = "", fingerprint = "", name] = new TextDecoder().decode(description).split("\n");
    this.#text = text;
    this.fingerprint = fingerprint;
    this.name = name || undefined;
  }

  /** Reads what `keyfade recipient` prints, or a recipient.txt. It throws `KeyfadeError` if it refuses. */
  static async parse(text: string | Uint8Array): Promise<KeyfadeRecipient> {
    return new KeyfadeRecipient(await call([bytesOf(text)], (wasm) => wasm.keyfade_describe()));
  }

  /** The same key, with a tag by which its owner can later forget the files. */
  async withTag(tag: string): Promise<KeyfadeRecipient> {
    const text = bytesOf(this.#text);
    return new KeyfadeRecipient(await call([text, bytesOf(tag)], (wasm) => wasm.keyfade_add_tag(text.length)));
  }

  /** Makes a stanza that is dated by this device's clock. */
  async wrapFileKey(fileKey: Uint8Array): Promise<Stanza[]> {
    if (fileKey.length !== FILE_KEY_BYTES) {
      throw new KeyfadeError(`a file key has ${FILE_KEY_BYTES} bytes, not ${fileKey.length}`);
    }
    const seed = crypto.getRandomValues(new Uint8Array(32));
    const parts = [fileKey, seed, bytesOf(this.#text)];
    const stanza = await call(parts, (wasm) => wasm.keyfade_wrap(Date.now())).finally(() => seed.fill(0));
    const lineEnd = stanza.indexOf(0x0a);
    const args = new TextDecoder().decode(stanza.subarray(0, lineEnd)).split(" ");
    return [new Stanza(args, stanza.subarray(lineEnd + 1))];
  }

  /** The recipient as one line, with its tags. */
  toString(): string {
    return this.#text;
  }
}

function bytesOf(text: string | Uint8Array): Uint8Array {
  const bytes = typeof text === "string" ? new TextEncoder().encode(text) : text;
  if (!(bytes instanceof Uint8Array)) {
    throw new TypeError("expected a string or a Uint8Array");
  }
  if (bytes.length > MAX_TEXT_BYTES) {
    throw new KeyfadeError(`a recipient or a tag may have at most ${MAX_TEXT_BYTES} bytes`);
  }
  return bytes;
}
