// Sends each line KEY:VALUE of its input with an idempotent kafkajs producer.
// Its arguments are ADDRESS TOPIC.
"use strict";

const { createInterface } = require("node:readline");
const { Kafka } = require("kafkajs");

/**
 * @param {string} address
 * @param {string} topic
 * @returns {Promise<void>}
 */
async function produce(address, topic) {
  /** @type {import("kafkajs").Message[]} */
  const messages = [];
  for await (const line of createInterface({ input: process.stdin })) {
    const [key, value] = line.split(":");
    if (key) {
      messages.push({ key, value });
    }
  }
  const producer = new Kafka({ brokers: [address] }).producer({ idempotent: true });
  await producer.connect();
  await producer.send({ topic, messages });
  await producer.disconnect();
}

const [address, topic] = process.argv.slice(2);
produce(address, topic).catch((error) => {
  console.error(error);
  process.exit(1);
});
