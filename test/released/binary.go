package released

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
)

// commit is the release that writes format 1.
const commit = "f99a90487b43eff6c8a670ee804c42f33a947353"

// CanBuild returns why Build cannot work here, or nil.
func CanBuild(ctx context.Context) error {
	if err := exec.CommandContext(ctx, "git", "cat-file", "-e", commit).Run(); err != nil {
		return fmt.Errorf("needs git, and a clone that has the release's commit: %w", err)
	}
	return nil
}

// Build builds the released `weir` in an empty directory, from the repository's history, and returns its path.
func Build(dir string) (string, error) {
	const script = `cd "$(git rev-parse --show-toplevel)"; git archive "$1" | tar -x -C "$2"; cd "$2"; go build -trimpath -buildvcs=false -o weir ./cmd/weir`
	if out, err := exec.Command("sh", "-ec", script, "sh", commit, dir).CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the release: %w\n%s", err, out)
	}
	return filepath.Join(dir, "weir"), nil
}
