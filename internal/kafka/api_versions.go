package kafka

// ApiVersions. Its body only names the client's software, and is not read.

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func (c *conn) apiVersions([]byte) error {
	resp := kmsg.NewPtrApiVersionsResponse()
	if own := apis[kmsg.ApiVersions]; c.version < own.min || c.version > own.max {
		// Every client can read version 0, and then asks again in one that is listed.
		resp.ErrorCode, c.version = unsupportedVersion, 0
	}
	for _, key := range slices.Sorted(maps.Keys(apis)) {
		listed := kmsg.ApiVersionsResponseApiKey{ApiKey: key.Int16(), MinVersion: apis[key].min, MaxVersion: apis[key].max}
		if key == kmsg.Produce { // or librdkafka before 2.11.1 turns compression off; Kafka 4 tells the same lie
			listed.MinVersion = 0
		}
		resp.ApiKeys = append(resp.ApiKeys, listed)
	}
	return c.reply(resp)
}
