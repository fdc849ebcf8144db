package compat

// An admin driver does one thing to the topic "orders", and fails if the broker refuses:
//
//	ADDRESS TOKEN create     with one partition and an hour's retention
//	              describe   prints retention.ms=VALUE
//	              alter      to two hours' retention
//	              grow       to two partitions
//	              purge      partition 0, before offset 2
//	              to-start   moves the group "billing" to the start of partition 0
//	              to-end     moves it to the end
//	              delete

import (
	"fmt"
	"testing"
	"time"
)

type adminDriver func(t *testing.T, address, token, verb string) (printed string, err error)

func adminScript(script ...string) adminDriver {
	return func(t *testing.T, address, token, verb string) (string, error) {
		printed, err := command(deadline(t), append(script, address, token, verb)...).CombinedOutput()
		if err != nil {
			return "", fmt.Errorf("%w: %s", err, printed)
		}
		return string(printed), nil
	}
}

func TestAdminClients(t *testing.T) {
	t.Parallel()
	for _, client := range []struct {
		name, needs string
		drive       adminDriver
	}{
		{"confluent-kafka", "python", adminScript(python("python/admin.py")...)},
		{"kafkajs", "js", adminScript("node", "js/admin.js")},
		{"sarama", "", saramaAdmin},
	} {
		t.Run(client.name, func(t *testing.T) {
			t.Parallel()
			need(t, client.needs)
			administer(t, client.drive)
		})
	}
}

// administer takes a topic through its life. Each change is first tried with too weak a token.
func administer(t *testing.T, drive adminDriver) {
	b := newGuardedBroker(t)
	change := func(verb, tooWeak, enough string) {
		t.Helper()
		_, err := drive(t, b.kafka, b.tokens[tooWeak], verb)
		if err == nil {
			t.Fatalf("%s was allowed with the right to %s", verb, tooWeak)
		}
		matches(t, err.Error(), `(?i)not authorized|authorization.failed|lacks the right`)
		_, err = drive(t, b.kafka, b.tokens[enough], verb)
		check(t, err)
	}

	change("create", "produce", "admin")
	b.produce("orders", numbered("order", 0, 5)...)
	printed, err := drive(t, b.kafka, b.tokens["produce"], "describe")
	check(t, err)
	matches(t, printed, `(?m)^retention.ms=3600000$`)

	change("alter", "consume", "admin")
	change("purge", "consume", "admin")
	change("to-end", "produce", "consume")
	b.expectLag(0)
	change("to-start", "produce", "consume")
	b.expectLag(3)
	change("grow", "produce", "admin")
	b.expectTopic(2, 2*time.Hour, 2)

	change("delete", "consume", "admin")
	b.expectNoTopics()
}
