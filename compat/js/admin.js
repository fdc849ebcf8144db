// Drives kafkajs's admin client, as ../admin_clients_test.go describes.
"use strict";

const { ConfigResourceTypes, Kafka } = require("kafkajs");

const topic = "orders";
const resource = { type: ConfigResourceTypes.TOPIC, name: topic };

/**
 * @param {import("kafkajs").Admin} admin
 * @returns {Promise<import("kafkajs").ConfigEntries[]>}
 */
async function describe(admin) {
  const { resources } = await admin.describeConfigs({
    resources: [resource],
    includeSynonyms: false,
  });
  return resources[0].configEntries;
}

/**
 * AlterConfigs replaces every config, so this sends back all that was described.
 * @param {import("kafkajs").Admin} admin
 * @returns {Promise<void>}
 */
async function alter(admin) {
  const configEntries = (await describe(admin)).map(({ configName, configValue }) => ({
    name: configName,
    value: configName === "retention.ms" ? "7200000" : configValue,
  }));
  await admin.alterConfigs({ validateOnly: false, resources: [{ ...resource, configEntries }] });
}

/**
 * @param {import("kafkajs").Admin} admin
 * @param {string} verb
 * @returns {Promise<unknown>}
 */
async function perform(admin, verb) {
  await admin.connect();
  switch (verb) {
    case "create": {
      const configEntries = [{ name: "retention.ms", value: "3600000" }];
      return admin.createTopics({ topics: [{ topic, numPartitions: 1, configEntries }] });
    }
    case "describe": {
      const lines = (await describe(admin)).map((c) => `${c.configName}=${c.configValue}\n`);
      return process.stdout.write(lines.join(""));
    }
    case "alter":
      return alter(admin);
    case "grow":
      return admin.createPartitions({ topicPartitions: [{ topic, count: 2 }] });
    case "purge":
      // deleteTopicRecords looks for the leaders in metadata that it does not load itself.
      await admin.fetchTopicOffsets(topic);
      return admin.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset: "2" }] });
    case "to-start":
      return admin.resetOffsets({ groupId: "billing", topic, earliest: true });
    case "to-end":
      return admin.resetOffsets({ groupId: "billing", topic, earliest: false });
    case "delete":
      return admin.deleteTopics({ topics: [topic] });
    default:
      throw new Error(`unknown verb ${verb}`);
  }
}

const [address, password, verb] = process.argv.slice(2);
const kafka = new Kafka({
  brokers: [address],
  sasl: { mechanism: "plain", username: "weir", password },
});
perform(kafka.admin(), verb).then(
  () => process.exit(0),
  (error) => {
    console.dir(error, { depth: 5 });
    process.exit(1);
  },
);
