// Passes a server-sent response from standard input to standard output, and publishes it.
//   node relay.mjs HOST:PORT TOPIC STREAM [TOOLS_FILE] < response.sse
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import kafkajs from "kafkajs";
import { Publisher } from "./publisher.mjs";

const [brokers, topic, stream, toolsFile] = process.argv.slice(2);
const tools = toolsFile && JSON.parse(readFileSync(toolsFile, "utf8"));

const kafka = new kafkajs.Kafka({ brokers: brokers.split(","), logLevel: kafkajs.logLevel.NOTHING });
const producer = kafka.producer({
  createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
  idempotent: true,
});
await producer.connect();
const publisher = new Publisher(producer, topic);

// Each event's text, up to and with the blank line that ends it. toolwire parses it.
async function* eventsOf(input) {
  let event = "";
  for await (const line of createInterface({ input, crlfDelay: Infinity })) {
    event += `${line}\n`;
    if (line) continue;
    yield event;
    event = "";
  }
  if (event) throw new Error("the response stops in the middle of an event");
}

try {
  for await (const event of publisher.wrap(eventsOf(process.stdin), { stream, tools })) {
    process.stdout.write(event);
  }
} finally {
  await publisher.flush();
  await producer.disconnect();
}
if (publisher.lost) throw new Error(`${publisher.lost} records were not published`);
