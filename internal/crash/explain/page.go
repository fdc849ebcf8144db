package explain

import (
	"fmt"
	"regexp"
	"strings"
)

// A page is a story being laid out.
type page struct {
	strings.Builder
	sections int
}

// topicPrefix matches the part of a path that holds a topic's identity, which is random.
var topicPrefix = regexp.MustCompile(`/data/topics/[0-9a-f]{16}-`)

// segmentZeros matches the zeros that pad the name of a segment or of a file of the journal.
var segmentZeros = regexp.MustCompile(`\b0{10,19}(\d+\.(log|zlog|idx|journal))`)

// shorten abbreviates the paths in a text.
func shorten(text string) string {
	text = topicPrefix.ReplaceAllString(text, "")
	text = segmentZeros.ReplaceAllString(text, "$1")
	return strings.ReplaceAll(text, "/data/", "")
}

func (p *page) line(format string, args ...any) {
	p.WriteString(shorten(fmt.Sprintf(format, args...)))
	p.WriteByte('\n')
}

func (p *page) section(title string) {
	p.sections++
	p.line("\n%d. %s\n", p.sections, title)
}

func (p *page) event(e event) { p.line("   %-6s  %s", e.Kind, e.Text) }
