// Publishes a response's events for toolwire's workers, while the caller reads them as before.
import { randomUUID } from "node:crypto";

const LINGER_MS = 5;
const MAX_BATCH_BYTES = 500_000;
const MAX_WAITING_BYTES = 64_000_000;

export class Publisher {
  lost = 0;
  #producer;
  #topic;
  #waiting = [];
  #waitingBytes = 0;
  #sending = null;

  /** `producer` is a connected KafkaJS producer. */
  constructor(producer, topic) {
    this.#producer = producer;
    this.#topic = topic;
  }

  /** Yields each of `events`: objects, or better their JSON text, which keeps every digit. */
  async *wrap(events, { stream = randomUUID(), tools, meta } = {}) {
    let seq = 0;
    const send = (fields) => this.#add(stream, JSON.stringify({ stream, seq: seq++, ...fields }));
    let end = "abort"; // unless the loop below runs to its end
    send({ await_end: true, tools, meta });
    try {
      for await (const data of events) {
        send({ data });
        yield data;
      }
      end = true;
    } finally {
      send({ end });
    }
  }

  /** Waits until every record has been sent or lost. */
  async flush() {
    await this.#sending;
  }

  // A lost record leaves a gap in `seq`, so the worker rejects that stream's calls.
  #add(key, text) {
    const value = Buffer.from(text);
    if (this.#waitingBytes + value.length > MAX_WAITING_BYTES) {
      this.lost++;
      return;
    }
    this.#waiting.push({ key, value });
    this.#waitingBytes += value.length;
    this.#sending ??= this.#drain();
  }

  async #drain() {
    await new Promise((resolve) => setTimeout(resolve, LINGER_MS));
    while (this.#waiting.length) {
      let bytes = 0;
      const over = this.#waiting.findIndex(({ value }) => (bytes += value.length) > MAX_BATCH_BYTES);
      const messages = this.#waiting.splice(0, over < 0 ? Infinity : Math.max(over, 1));
      try {
        await this.#producer.send({ topic: this.#topic, messages, acks: -1 });
      } catch {
        this.lost += messages.length;
      }
      for (const { value } of messages) this.#waitingBytes -= value.length;
    }
    this.#sending = null;
  }
}
