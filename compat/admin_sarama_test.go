package compat

import (
	"errors"
	"fmt"
	"testing"

	"github.com/IBM/sarama"
)

// saramaAdmin is an admin driver, as admin_clients_test.go describes.
func saramaAdmin(t *testing.T, address, token, verb string) (string, error) {
	config := sarama.NewConfig()
	config.Net.SASL.Enable = true
	config.Net.SASL.User = "weir"
	config.Net.SASL.Password = token
	client, err := sarama.NewClient([]string{address}, config)
	check(t, err)
	admin, err := sarama.NewClusterAdminFromClient(client)
	check(t, err)
	defer func() { check(t, admin.Close()) }()

	switch verb {
	case "create":
		configs := map[string]*string{"retention.ms": new("3600000"), "min.insync.replicas": new("1")}
		return "", admin.CreateTopic("orders", &sarama.TopicDetail{NumPartitions: 1, ReplicationFactor: 1, ConfigEntries: configs}, false)
	case "describe":
		return saramaRetention(admin)
	case "alter":
		edit := sarama.IncrementalAlterConfigsEntry{Operation: sarama.IncrementalAlterConfigsOperationSet, Value: new("7200000")}
		return "", admin.IncrementalAlterConfig(sarama.TopicResource, "orders", map[string]sarama.IncrementalAlterConfigsEntry{"retention.ms": edit}, false)
	case "grow":
		return "", admin.CreatePartitions("orders", 2, nil, false)
	case "purge":
		return "", admin.DeleteRecords("orders", map[int32]int64{0: 2})
	case "to-start":
		return "", saramaReset(client, sarama.OffsetOldest)
	case "to-end":
		return "", saramaReset(client, sarama.OffsetNewest)
	case "delete":
		return "", admin.DeleteTopic("orders")
	}
	return "", fmt.Errorf("unknown verb %q", verb)
}

// saramaRetention uses ListTopics, which describes every topic.
func saramaRetention(admin sarama.ClusterAdmin) (string, error) {
	topics, err := admin.ListTopics()
	if err != nil {
		return "", err
	}
	retention := topics["orders"].ConfigEntries["retention.ms"]
	if retention == nil {
		return "", fmt.Errorf("there is no retention.ms in %+v", topics)
	}
	return "retention.ms=" + *retention, nil
}

func saramaReset(client sarama.Client, end int64) error {
	offset, err := client.GetOffset("orders", 0, end)
	if err != nil {
		return err
	}
	coordinator, err := client.Coordinator("billing")
	if err != nil {
		return err
	}
	commit := &sarama.OffsetCommitRequest{Version: 2, ConsumerGroup: "billing", ConsumerGroupGeneration: -1}
	commit.AddBlock("orders", 0, offset, 0, "")
	reply, err := coordinator.CommitOffset(commit)
	if err != nil {
		return err
	}
	code := reply.Errors["orders"][0]
	if errors.Is(code, sarama.ErrNoError) {
		return nil
	}
	return code
}
