// The page's controls. Whatever people wrote reaches the page only as `textContent` or an attribute.

import type { Settings } from "../src/dropbox.js";
import { KeyfadeRecipient } from "../src/index.js";
import { encrypt } from "./package.js";
import { upload } from "./upload.js";

const DAY_MILLIS = 86_400_000;

const element = <T extends HTMLElement = HTMLElement>(id: string): T => document.getElementById(id) as T;
const inputs = element<HTMLFieldSetElement>("inputs");
const message = element<HTMLTextAreaElement>("message");
const chooser = element<HTMLInputElement>("chooser");
const bar = element<HTMLProgressElement>("progress");
const save = element<HTMLAnchorElement>("save");

let files: File[] = [];
/** An encrypted file that has been neither sent nor saved. */
let isResultAtRisk = false;

function reason(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

function say(text: string, isProblem = false): void {
  element("status").textContent = text;
  element("status").classList.toggle("problem", isProblem);
}

function sizeText(bytes: number): string {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  return `${(bytes / 1000 ** power).toFixed(power === 0 ? 0 : 1)} ${["bytes", "kB", "MB", "GB"][power]}`;
}

function setFiles(chosen: File[]): void {
  files = chosen;
  const row = (file: File): HTMLElement => {
    const part = (tag: string, textContent: string): HTMLElement => Object.assign(document.createElement(tag), { textContent });
    const remove = Object.assign(part("button", "Remove"), { type: "button", ariaLabel: `Remove ${file.name}` });
    remove.onclick = () => {
      setFiles(files.filter((other) => other !== file));
      chooser.focus();
    };
    const item = document.createElement("li");
    item.append(part("bdi", file.name), part("span", sizeText(file.size)), remove);
    return item;
  };
  element("files").replaceChildren(...files.map(row));
}

/** Runs one step with the form locked and its progress shown. Returns nothing if it failed. */
async function step<T>(
  [doing, failed]: [string, string],
  work: (progress: (share: number) => void) => Promise<T>,
): Promise<{ result: T } | undefined> {
  [inputs.disabled, bar.hidden, bar.value] = [true, false, 0];
  say(doing);
  try {
    return { result: await work((share) => (bar.value = share || 0)) };
  } catch (error) {
    say(`${failed}: ${reason(error)}.`, true);
    return undefined;
  } finally {
    [inputs.disabled, bar.hidden] = [false, true];
    element("status").focus();
  }
}

async function send(file: File, address: string): Promise<void> {
  // An upload can stall, and the source's only copy must stay within reach.
  [element("result").hidden, element("retry").hidden] = [false, true];
  const sent = await step(["Sending…", "It may not have arrived"], (progress) => upload(file, address, progress));
  element("retry").hidden = sent !== undefined;
  element("retry").onclick = () => void send(file, address);
  if (sent) {
    isResultAtRisk = false;
    say(`Sent, as ${file.name}.`);
  }
}

async function submit(settings: Settings, recipient: KeyfadeRecipient): Promise<void> {
  const items = message.value.trim() ? [new File([message.value], "message.txt"), ...files] : files;
  if (items.length === 0) {
    say("Write a message or choose a file first.", true);
    return message.focus();
  }
  // The owner's key would take a file from so long ago for an expired one.
  if (Date.now() < settings.made - DAY_MILLIS) {
    return say("This device's date is in the past, so the owner might never be able to read this. Correct the date first.", true);
  }
  if (isResultAtRisk && !confirm("The last encrypted file was neither sent nor saved. Discard it?")) {
    return;
  }
  element("result").hidden = true;
  const encrypted = await step(["Encrypting…", "Nothing was encrypted or sent"], async (progress) => {
    for (const item of items) {
      await item.slice(0, 1).arrayBuffer().catch(() => {
        throw new Error(`${item.name} cannot be read; it may be a folder, or have changed`);
      });
    }
    return encrypt(items, recipient, progress);
  });
  if (!encrypted) {
    element("result").hidden = !save.href;
    return;
  }
  message.value = "";
  setFiles([]);
  URL.revokeObjectURL(save.href);
  [save.href, save.download, isResultAtRisk] = [URL.createObjectURL(encrypted.result), encrypted.result.name, true];
  if (settings.upload) {
    return send(encrypted.result, settings.upload);
  }
  element("result").hidden = false;
  say("Encrypted. Save the file, and get it to the owner in any way.");
}

async function start(): Promise<void> {
  const settings = JSON.parse(element("settings").textContent) as Settings;
  document.title = element("title").textContent = settings.title;
  const recipient = await KeyfadeRecipient.parse(settings.recipient);
  element("fingerprint").textContent = recipient.fingerprint;
  [element("identity").textContent, element("name").hidden] = [recipient.name ?? "", !recipient.name];
  if (settings.upload) {
    element("destination").textContent = `sent to ${new URL(settings.upload, location.href).host || "this page's server"}`;
    element("submit").textContent = "Encrypt and send";
  }

  element("form").onsubmit = (event) => {
    event.preventDefault();
    void submit(settings, recipient);
  };
  chooser.onchange = () => {
    setFiles([...files, ...(chooser.files ?? [])]);
    chooser.value = "";
  };
  save.onclick = () => void (isResultAtRisk = false);
  onbeforeunload = (event) => (isResultAtRisk || inputs.disabled ? event.preventDefault() : undefined);
  for (const type of ["dragover", "dragleave", "drop"] as const) {
    addEventListener(type, (event) => {
      if (!event.dataTransfer?.types.includes("Files")) {
        return;
      }
      // Otherwise the browser would leave this page to show the file.
      event.preventDefault();
      document.body.classList.toggle("dragging", type === "dragover");
      if (type === "drop" && !inputs.disabled) {
        setFiles([...files, ...event.dataTransfer.files]);
      }
    });
  }
  element("page").hidden = false;
}

await start().catch((error: unknown) => {
  element("refusal").textContent = `This page cannot encrypt anything: ${reason(error)}. Tell its owner.`;
  element("refusal").hidden = false;
});
