import { createHash } from "node:crypto";

import { body, licences, script, style } from "./built-page.js";
import { KeyfadeError, KeyfadeRecipient } from "./index.js";

export interface DropBox {
  /** What `keyfade recipient` prints, or the contents of a recipient.txt. */
  recipient: string | Uint8Array;
  title: string;
  /** Where the page posts each result: a URL, or a path on the page's own server. Without it, sources save the result. */
  upload?: string | undefined;
}

/** What a page is told by its owner. */
export interface Settings {
  recipient: string;
  title: string;
  upload?: string | undefined;
  /** When it was made, in milliseconds from 1970. A source's clock that is earlier is wrong. */
  made: number;
}

/** A whole drop-box page, as HTML that loads nothing. */
export async function dropBoxPage({ recipient, title, upload }: DropBox): Promise<string> {
  const settings: Settings = { title, upload, made: Date.now(), recipient: String(await KeyfadeRecipient.parse(recipient)) };
  const hash = (text: string): string => `'sha256-${createHash("sha256").update(text).digest("base64")}'`;
  const policy = [
    "default-src 'none'",
    `script-src ${hash(script)} 'wasm-unsafe-eval'`,
    `style-src ${hash(style)}`,
    `connect-src ${upload === undefined ? "'none'" : originOf(upload)}`,
    "img-src data:",
    "base-uri 'none'",
    "form-action 'none'",
  ];
  // The owner's text appears only in this JSON, where no tag can start.
  const json = JSON.stringify(settings, null, 2).replaceAll("<", "\\u003c");
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy.join("; ")}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<link rel="icon" href="data:,">
<title>Drop box</title>
<script type="application/json" id="settings">
${json}
</script>
<style>${style}</style>
${body}
<script type="module">${script}</script>
<!-- Made with keyfade, which is under Apache-2.0 or MIT. It includes these packages.

${licences}-->
</html>
`;
}

/** The only place that the page may connect to, as its policy names it. */
function originOf(upload: string): string {
  if (/^\/(?![/\\])\S*$/.test(upload)) {
    return "'self'";
  }
  const url = URL.canParse(upload) ? new URL(upload) : undefined;
  if (!url || url.username || url.password || !/^https?:\/\/[a-z\d.-]+(:\d+)?$/.test(url.origin)) {
    throw new KeyfadeError(
      "the upload address must be a path that starts with /, or an http or https URL with no password and no IPv6 address",
    );
  }
  return url.origin;
}
