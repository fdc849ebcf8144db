package cli

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/weirmq/weir/internal/recordtext"
)

// isTerminal reports whether a command's reader or writer is a terminal.
func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// escape makes users' text safe to show on one line of a terminal.
func escape(s string) string {
	return string(appendEscaped(nil, []byte(s), ""))
}

// appendEscaped appends src with its unsafe runes, but for those in keep, and
// its bytes that are not UTF-8 spelled out as in a Go string.
func appendEscaped(dst, src []byte, keep string) []byte {
	for len(src) > 0 {
		r, size := utf8.DecodeRune(src)
		switch {
		case r == utf8.RuneError && size == 1:
			dst = fmt.Appendf(dst, `\x%02x`, src[0])
		case !recordtext.UnsafeRune(r) || strings.ContainsRune(keep, r):
			dst = append(dst, src[:size]...)
		case r == '\n':
			dst = append(dst, `\n`...)
		case r == '\r':
			dst = append(dst, `\r`...)
		case r == '\t':
			dst = append(dst, `\t`...)
		case r < utf8.RuneSelf:
			dst = fmt.Appendf(dst, `\x%02x`, r)
		default:
			dst = fmt.Appendf(dst, `\u%04x`, r)
		}
		src = src[size:]
	}
	return dst
}

// notef writes a line for a person to stderr. If that fails, there is nowhere
// left to say so.
func notef(cmd *cobra.Command, format string, args ...any) {
	text := fmt.Appendf(nil, format+"\n", args...)
	stderr := cmd.ErrOrStderr()
	if queue, ok := stderr.(*logQueue); ok {
		stderr = queue.out
	}
	if isTerminal(stderr) {
		text = appendEscaped(nil, text, "\n\t")
		if progressShown.Load() {
			text = append([]byte(eraseLine), text...)
		}
	}
	_, _ = cmd.ErrOrStderr().Write(text)
}

// addYesFlag adds the flag that confirm looks at.
func addYesFlag(cmd *cobra.Command) {
	cmd.Flags().BoolP("yes", "y", false, "do not ask for confirmation")
}

// confirm asks a question if a person is there to answer it and --yes was not
// given, and returns an error unless the answer is yes.
func confirm(cmd *cobra.Command, format string, args ...any) error {
	yes, err := cmd.Flags().GetBool("yes")
	if err != nil || yes || !isTerminal(cmd.InOrStdin()) {
		return err
	}
	if _, err := fmt.Fprintf(cmd.ErrOrStderr(), "%s [y/N] ", escape(fmt.Sprintf(format, args...))); err != nil {
		return err
	}
	// A read from a terminal cannot be cancelled, so Ctrl-C abandons it.
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case a := <-answer:
		if a == "y" || a == "yes" {
			return nil
		}
	case <-cmd.Context().Done():
		notef(cmd, "")
	}
	return errors.New("not confirmed, so nothing was changed")
}
