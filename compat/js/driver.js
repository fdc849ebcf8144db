// Drives kafkajs, with default settings, as ../driver_test.go describes.
"use strict";

const { once } = require("node:events");
const { createInterface } = require("node:readline");
const { Kafka } = require("kafkajs");

/**
 * @param {Kafka} kafka
 * @param {string} topic
 * @returns {Promise<void>}
 */
async function produce(kafka, topic) {
  const producer = kafka.producer();
  await producer.connect();
  /** @type {import("kafkajs").Message[]} */
  const messages = [];
  for await (const line of createInterface({ input: process.stdin })) {
    const [key, value] = line.split(":");
    if (key) {
      messages.push({ key, value });
    } else if (messages.length > 0) {
      await producer.send({ topic, messages: messages.splice(0) });
    }
  }
  await producer.disconnect();
}

/**
 * @param {Kafka} kafka
 * @param {string} topic
 * @param {import("kafkajs").ConsumerConfig} config
 * @returns {Promise<void>}
 */
async function consume(kafka, topic, config) {
  const stopped = once(process, "SIGTERM");
  const consumer = kafka.consumer(config);
  await consumer.connect();
  await consumer.subscribe({ topic });
  await consumer.run({
    eachMessage: async ({ partition, message }) => {
      process.stdout.write(`${partition} ${message.value}\n`);
    },
  });
  await stopped;
  await consumer.disconnect();
}

// kafkajs logs to stdout, which is for records.
console.info = console.error;

const [verb, address, topic, group] = process.argv.slice(2);
const brokers = address.split(",");
const kafka = new Kafka({ brokers });
// A consumer looks for a new coordinator only once it has retried the dead one five times and
// restarted. By default that takes about 50 s, so on a cluster the driver shortens the waits.
const impatient = { maxWaitTimeInMs: 200, retry: { initialRetryTime: 50, retries: 5 } };
const config = { groupId: group, ...(brokers.length > 1 ? impatient : {}) };
// After a broker's restart, kafkajs can keep the process alive though disconnected.
(verb === "consume" ? consume(kafka, topic, config) : produce(kafka, topic)).then(
  () => process.exit(0),
  (error) => {
    console.error(error);
    process.exit(1);
  },
);
