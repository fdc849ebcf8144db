package bounds

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/weirmq/weir/internal/httpapi"
	"github.com/weirmq/weir/internal/limits"
)

// largestHTTP is the HTTP listener's part of the table.
func largestHTTP(s *site) []request {
	const (
		publish   = "POST /v1/topics/{topic}/records"
		read      = "GET /v1/topics/{topic}/records"
		lease     = "POST /v1/groups/{group}/leases"
		bodyBytes = 8 << 20
	)
	lines := strings.Repeat("1234567\n", limits.HTTPRecords)
	escapes := `{"value":"` + strings.Repeat(`\u0000`, 1<<20) + `"}`
	fields := `{"value":0,"headers":[` + strings.Repeat("0,", 3<<20) + `0]}`
	long := strings.Repeat("x", limits.SmallFrame-1024)
	bomb := make([]byte, 4*bodyBytes)
	return []request{
		web(publish, fullTopic, "", strings.Repeat("x", 1<<20)),
		web(publish, fullTopic, "format=lines", lines).as("lines").asHeavy(),
		web(publish, fullTopic, "format=lines&key="+long, lines[:1<<20]).as("a key on each line").asHeavy(),
		web(publish, fullTopic, "format=json", escapes).as("escapes").asHeavy(),
		web(publish, fullTopic, "format=json", fields).as("fields").asHeavy(),
		web(publish, fullTopic, "format=lines", s.compress(bomb, "gzip"), "Content-Encoding: gzip").as("gzip"),
		web(publish, fullTopic, "format=lines", s.compress(bomb, "zstd"), "Content-Encoding: zstd").as("zstd").asHeavy(),
		web(read, wideTopic, "limit=1000000", ""),
		web(read, wideTopic, "partition=1&wait=1m", "").as("waiting"),
		web(read, wideTopic, strings.Repeat("a&", len(long)/2), "", repeat("a:", 190)...).as("a long header"),
		web(lease, "web", "limit=10000&duration=1ms&topic="+wideTopic, ""),
		web("POST /v1/leases/{lease}/ack", long, "", ""),
		web("POST /v1/leases/{lease}/fail", long, "", strings.Repeat("x", 1<<20)),
		web("POST /v1/leases/{lease}/extend", long, "", ""),
	}
}

// web makes a request for a route, with a name in its path.
func web(route, name, query, body string, fields ...string) request {
	target := regexp.MustCompile(`\{\w+\}`).ReplaceAllLiteralString(route, name)
	fields = append(fields, "Host: localhost", fmt.Sprint("Content-Length: ", len(body)))
	frame := fmt.Appendf(nil, "%s?%s HTTP/1.1\r\n%s\r\n\r\n%s", target, query, strings.Join(fields, "\r\n"), body)
	return request{listener: "HTTPAddr", kind: route, frame: frame}
}

func httpKinds(*site) []string { return httpapi.Routes() }

func (s *site) compress(data []byte, encoding string) string {
	var out bytes.Buffer
	var w io.WriteCloser = gzip.NewWriter(&out)
	if encoding == "zstd" {
		var err error
		w, err = zstd.NewWriter(&out)
		s.must(err)
	}
	_, err := w.Write(data)
	s.must(err)
	s.must(w.Close())
	return out.String()
}
