package forward

import (
	"errors"
	"net"
	"strconv"
	"strings"
)

const kafkaScheme = "kafka://"

// Address is where a Weir broker, a Weir cluster or a Kafka cluster listens.
type Address struct {
	Kafka bool
	Hosts []string // each HOST:PORT
}

// errBadAddress does not quote the text, which may hold a password.
var errBadAddress = errors.New("write HOST:PORT for Weir, HOST:PORT,HOST:PORT for a cluster of Weir, or kafka://HOST:PORT,HOST:PORT for Kafka")

// ParseAddress reads a list of HOST:PORT, which begins with kafka:// for Kafka.
func ParseAddress(text string) (Address, error) {
	list, kafka := strings.CutPrefix(text, kafkaScheme)
	hosts := strings.Split(list, ",")
	for i := range hosts {
		hosts[i] = strings.TrimSpace(hosts[i])
		host, port, err := net.SplitHostPort(hosts[i])
		if err != nil || strings.ContainsAny(host, "/@ ") || kafka && host == "" {
			return Address{}, errBadAddress
		}
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
			return Address{}, errBadAddress
		}
	}
	return Address{Kafka: kafka, Hosts: hosts}, nil
}

func (a Address) String() string {
	list := strings.Join(a.Hosts, ",")
	if a.Kafka {
		return kafkaScheme + list
	}
	return list
}
