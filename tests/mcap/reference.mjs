// The MCAP format's own library, as a reader and a writer for the tests.
//   reference.mjs read FILE          checks every checksum and the index, and lists the contents
//   reference.mjs write FILE LAYOUT  writes 100 messages as: unchunked, plain, lz4 or zstd
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";

import lz4 from "@foxglove/wasm-lz4";
import zstd from "@foxglove/wasm-zstd";
import { McapIndexedReader, McapStreamReader, McapWriter, TempBuffer } from "@mcap/core";

await Promise.all([lz4.isLoaded, zstd.isLoaded]);
const decompressHandlers = { zstd: (packed, size) => zstd.decompress(packed, Number(size)) };

async function read(file) {
  const bytes = readFileSync(file);
  const stream = new McapStreamReader({ decompressHandlers, validateCrcs: true });
  stream.append(bytes);
  const streamed = [];
  for (let record; (record = stream.nextRecord()); ) {
    if (record.type === "Message") streamed.push(record);
    if (record.type === "DataEnd") assert.notEqual(record.dataSectionCrc, 0);
  }
  assert(stream.done(), "the file has no end");

  const readable = new TempBuffer(bytes);
  const index = await McapIndexedReader.Initialize({ readable, decompressHandlers });
  const indexed = [];
  for await (const message of index.readMessages({ validateCrcs: true })) indexed.push(message);
  const line = (message) =>
    `${index.channelsById.get(message.channelId).topic} ${message.logTime} ` +
    Buffer.from(message.data).toString("hex");
  assert.deepEqual(indexed.map(line).sort(), streamed.map(line).sort());
  assert.equal(index.statistics.messageCount, BigInt(streamed.length));
  assert.equal(index.statistics.chunkCount, index.chunkIndexes.length);

  const compressions = new Set(index.chunkIndexes.map((chunk) => chunk.compression));
  console.log(`${streamed.length} messages in ${index.chunkIndexes.length} chunks [${[...compressions]}]`);
  for (const channel of index.channelsById.values()) {
    const schema = index.schemasById.get(channel.schemaId);
    const described = schema ? ` ${schema.name} ${schema.encoding} ${schema.data.length}` : "";
    console.log(`channel ${channel.topic} ${channel.messageEncoding}${described}`);
  }
  console.log(streamed.map(line).join("\n"));
}

// The lz4 package only decompresses, so this frame holds one block of nothing but literals.
function lz4Frame(data) {
  const extra = data.length - 15;
  assert(extra >= 0);
  const lengths = [0xf0, ...Array(Math.floor(extra / 255)).fill(255), extra % 255];
  const size = Buffer.alloc(4);
  size.writeUInt32LE(lengths.length + data.length);
  const header = Buffer.from("04224d18604082", "hex");
  const frame = Buffer.concat([header, size, Buffer.from(lengths), data, Buffer.alloc(4)]);
  assert(Buffer.from(lz4(frame, data.length)).equals(data));
  return frame;
}

async function write(file, layout) {
  const compress = { lz4: lz4Frame, zstd: (data) => zstd.compress(data) }[layout];
  const writable = new TempBuffer();
  const writer = new McapWriter({
    writable,
    useChunks: layout !== "unchunked",
    useMessageIndex: layout === "zstd",
    useChunkIndex: layout === "zstd",
    chunkSize: 1000,
    compressChunk: compress && ((data) => ({ compression: layout, compressedData: compress(data) })),
  });
  await writer.start({ profile: "", library: "reference" });
  const data = Buffer.from("{}");
  const schemaId = await writer.registerSchema({ name: "Count", encoding: "jsonschema", data });
  const channel = { topic: "/counts", schemaId, messageEncoding: "json", metadata: new Map([["a", "b"]]) };
  const channelId = await writer.registerChannel(channel);
  await writer.addMetadata({ name: "about", metadata: new Map([["key", "value"]]) });
  await writer.addAttachment({ name: "a", mediaType: "text/plain", logTime: 0n, createTime: 0n, data });
  for (let sequence = 0; sequence < 100; sequence++) {
    const logTime = BigInt(1000 + sequence);
    const data = Buffer.from(`{"n":${sequence}}`);
    await writer.addMessage({ channelId, sequence, logTime, publishTime: logTime, data });
  }
  await writer.end();
  writeFileSync(file, writable.get());
}

const [verb, ...rest] = process.argv.slice(2);
await { read, write }[verb](...rest);
