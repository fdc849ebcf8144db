package compare

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/weirmq/weir/evaluation/internal/result"
)

// record runs a command at the root of the clone, and saves the JSON that it prints
// with its provenance. It saves the JSON of a command that fails too: that is a result.
func record(ctx context.Context, root string, args []string, stderr io.Writer) error {
	if len(args) < 2 {
		return errors.New("record needs a file and a command: compare record FILE COMMAND [ARG...]")
	}
	file := result.Recorded[json.RawMessage]{Provenance: result.Describe(commandLine(args[1:]), os.TempDir(), root, allSources...)}
	cmd := exec.CommandContext(ctx, args[1], args[2:]...)
	cmd.Dir, cmd.Stderr = root, stderr
	out, err := cmd.Output()
	if !json.Valid(out) {
		return errors.Join(fmt.Errorf("%s printed no JSON, so nothing was saved", filepath.Base(args[1])), err)
	}
	file.Result = out
	file.Finish()
	return errors.Join(err, result.Write(args[0], file))
}
