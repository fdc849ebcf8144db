package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func deployed(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", "..", path))
	check(t, err)
	return string(text)
}

// The Dockerfile's build step runs here in a shell, with a go that only says what it was asked to build for.
func TestDockerfileBuildsForTheTargetsVariant(t *testing.T) {
	needUnix(t)
	text := strings.ReplaceAll(deployed(t, "Dockerfile"), "\\\n", "")
	arguments := regexp.MustCompile(`(?m)^ARG (.*)$`).FindStringSubmatch(text)[1]
	step := regexp.MustCompile(`(?m)^RUN (.*go build.*)$`).FindStringSubmatch(text)[1]
	const tools = `go() { printenv GOOS GOARCH GOARM; true; }; mkdir() { true; }; `
	for platform, want := range map[string]string{
		"linux/arm/v6": "linux arm 6", "linux/arm/v7": "linux arm 7", "linux/arm64/v8": "linux arm64", "linux/amd64/": "linux amd64",
	} {
		parts := strings.Split(platform, "/")
		given := map[string]string{"TARGETOS": parts[0], "TARGETARCH": parts[1], "TARGETVARIANT": parts[2]}
		build := exec.Command("/bin/sh", "-c", tools+step)
		build.Env = []string{"PATH=" + os.Getenv("PATH")}
		for name := range strings.FieldsSeq(arguments) { // a step sees only the arguments that are declared
			build.Env = append(build.Env, name+"="+given[name])
		}
		out, err := build.CombinedOutput()
		if got := strings.Join(strings.Fields(string(out)), " "); err != nil || got != want {
			t.Errorf("%s: built for %q, %v; want %q", platform, got, err, want)
		}
	}
}
