import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { Encrypter, generateIdentity, identityToRecipient } from "age-encryption";
import { KeyfadeError, KeyfadeRecipient } from "keyfade";

import { keyfade, newKey, newName, scratch } from "./support.js";

const [key, hybrid, name] = [newKey("key"), newKey("hybrid", "--post-quantum"), newName()];

function encrypt(recipient, text) {
  const encrypter = new Encrypter();
  encrypter.addRecipient(recipient);
  return encrypter.encrypt(text);
}

test("the command opens files for each kind of recipient, and shows the same fingerprint", async () => {
  for (const [text, identity] of [[key, "key"], [hybrid, "hybrid"], [name, "ann.key"]]) {
    const recipient = await KeyfadeRecipient.parse(text);
    assert.equal(String(keyfade(`decrypt -i ${identity}`, await encrypt(recipient, "héllo"))), "héllo");
    writeFileSync(join(scratch, "shown"), text);
    assert.equal(recipient.fingerprint, JSON.parse(keyfade("inspect --json shown")).fingerprint);
    assert.equal(recipient.name, text === name ? "ann@example.com" : undefined);
  }
});

test("each file has its own id, and a tag forgets the files that carry it", async () => {
  const plain = await KeyfadeRecipient.parse(key);
  const tagged = await plain.withTag("Case-17");
  const [first, second, third] = await Promise.all([plain, plain, tagged].map((to) => encrypt(to, "x")));
  assert.equal(tagged.fingerprint, plain.fingerprint);
  keyfade("decrypt -i key --forget", first);
  keyfade("forget -i key --yes --tag case-17");
  [first, third].forEach((file) => assert.throws(() => keyfade("decrypt -i key", file), { status: 4 }));
  assert.equal(String(keyfade("decrypt -i key", second)), "x");
});

test("a recipient is read as people save it", async () => {
  const line = key.trim();
  const wrapped = line.match(/.{1,64}/g).join("\r\n");
  const saved = [`\ufeff${line}\r\n\r\n`, line.toUpperCase(), `Tips\n# ours\n"${line}"`, wrapped];
  for (const text of [...saved, readFileSync(join(scratch, "key/recipient.txt"))]) {
    assert.equal(String(await KeyfadeRecipient.parse(text)), line);
  }
});

test("a refusal says why, and never quotes a secret", async () => {
  const secret = await generateIdentity();
  for (const [text, why] of [
    ["", /no recipient/],
    ["hello@example.com", /not a recipient/],
    [key.replace(/.\s*$/, ""), /damaged|checksum/],
    [key + hybrid, /one recipient/],
    [await identityToRecipient(secret), /not keyfade's/],
    [secret, /secret key/],
    [readFileSync(join(scratch, "ann.key")), /secret key|at most/],
    [Buffer.from(`\ufeff${key}`, "utf16le"), /UTF-16/],
    ["a".repeat(1 << 20), /at most/],
  ]) {
    const isRight = (error) => error instanceof KeyfadeError && why.test(error.message) && error.message.length < 200;
    await assert.rejects(KeyfadeRecipient.parse(text), isRight, String(why));
  }
  await assert.rejects(KeyfadeRecipient.parse(7), TypeError);
  await assert.rejects((await KeyfadeRecipient.parse(name)).withTag("a"), /cannot have tags/);
  await assert.rejects((await KeyfadeRecipient.parse(key)).withTag(" "), /empty/);
  await assert.rejects((await KeyfadeRecipient.parse(key)).wrapFileKey(new Uint8Array(15)), /16 bytes/);
});
