// Turns a message and files into one encrypted file.

import { Encrypter, type Recipient } from "age-encryption";
import { makeZip, predictLength } from "client-zip";

/** The longest that encryption keeps the page from responding. */
const SLICE_MILLIS = 20;
const PIECE_BYTES = 1 << 18;
/** The start of zip's calendar. True dates would tell of the source. */
const NO_DATE = new Date(1980, 0, 1);

/**
 * One item is encrypted as it is, and several as a zip archive. The result's name is random, since it is
 * not encrypted, and keeps only the extension.
 */
export async function encrypt(
  items: File[],
  recipient: Recipient,
  progress: (share: number) => void,
): Promise<File> {
  const [only] = items.length === 1 ? items : [];
  const names = safeNames(items);
  const entries = items.map((input, index) => ({ input, name: names[index], size: input.size, lastModified: NO_DATE }));
  const size = only?.size ?? Number(predictLength(entries));
  const extension = only ? (/.(\.[a-z\d]{1,8})$/i.exec(only.name)?.[1] ?? "") : ".zip";

  const encrypter = new Encrypter();
  encrypter.addRecipient(recipient);
  const plaintext = paced(only?.stream() ?? makeZip(entries), (done) => progress(done / size));
  const ciphertext = await new Response(await encrypter.encrypt(plaintext)).blob();
  const id = Array.from(crypto.getRandomValues(new Uint8Array(6)), (byte) => byte.toString(16).padStart(2, "0"));
  return new File([ciphertext], `drop-${id.join("")}${extension.toLowerCase()}.age`);
}

/** Names that differ from each other in any letter case, and that unpack nowhere but in their folder. */
function safeNames(items: File[]): string[] {
  const taken = new Set<string>();
  return items.map((item) => {
    const plain = item.name.replace(/[\p{Cc}/\\:]|^\.*$/gu, "_");
    let name = plain;
    for (let copy = 2; taken.has(name.toLowerCase()); copy++) {
      name = `${copy}-${plain}`;
    }
    taken.add(name.toLowerCase());
    return name;
  });
}

/** Passes a stream on in small pieces, and lets the browser handle events in between. */
function paced(input: ReadableStream<Uint8Array>, progress: (bytes: number) => void): ReadableStream<Uint8Array> {
  const reader = input.getReader();
  let [rest, done, pausedAt]: [Uint8Array, number, number] = [new Uint8Array(), 0, performance.now()];
  return new ReadableStream({
    async pull(output) {
      if (performance.now() - pausedAt > SLICE_MILLIS) {
        progress(done);
        await nextTask();
        pausedAt = performance.now();
      }
      while (rest.length === 0) {
        const next = await reader.read();
        if (next.done) {
          return output.close();
        }
        rest = next.value;
      }
      const piece = rest.subarray(0, PIECE_BYTES);
      [rest, done] = [rest.subarray(piece.length), done + piece.length];
      output.enqueue(piece);
    },
  });
}

/** A timer would be slowed to one a second while the tab is in the background. */
function nextTask(): Promise<unknown> {
  const { port1, port2 } = new MessageChannel();
  return new Promise((resolve) => {
    port1.onmessage = resolve;
    port2.postMessage(null);
  }).finally(() => port1.close());
}
