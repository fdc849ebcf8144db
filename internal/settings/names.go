package settings

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
)

// CheckTopicName refuses a name that a user's topic cannot have.
func CheckTopicName(name string) error {
	forbidden := func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-", r)
	}
	switch {
	case name == "" || len(name) > limits.NameBytes || name == "." || name == ".." || strings.ContainsFunc(name, forbidden):
		return errcode.New(errcode.Invalid, `bad topic name %.60q: use 1 to %d of A-Z a-z 0-9 . _ - (but not "." or "..")`, name, limits.NameBytes)
	case strings.HasPrefix(name, "__"):
		return errcode.New(errcode.Invalid, `bad topic name %.60q: names that begin with "__" are reserved`, name)
	}
	return nil
}

// CheckGroupName refuses a name that is not printable text.
func CheckGroupName(name string) error {
	if name == "" || len(name) > limits.NameBytes || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return errcode.New(errcode.Invalid, "bad group name %.60q: use 1 to %d bytes of printable text", name, limits.NameBytes)
	}
	return nil
}
