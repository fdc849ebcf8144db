package operations

import (
	"go/ast"
	"go/constant"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/limits"
)

func repositoryFile(t *testing.T, path string) string {
	text, err := os.ReadFile(filepath.Join("..", "..", path))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// limitsInCode reads the constants from the source, so that a new one cannot be overlooked.
func limitsInCode(t *testing.T) map[string]int64 {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "limits.go", repositoryFile(t, "internal/limits/limits.go"), 0)
	if err != nil {
		t.Fatal(err)
	}
	pkg, err := (&types.Config{Importer: importer.Default()}).Check("limits", files, []*ast.File{file}, nil)
	if err != nil {
		t.Fatal(err)
	}
	values := map[string]int64{}
	for _, name := range pkg.Scope().Names() {
		if c, ok := pkg.Scope().Lookup(name).(*types.Const); ok && c.Exported() {
			values[name], _ = constant.Int64Val(c.Val())
		}
	}
	defaults, err := limits.Limits{}.WithDefaults()
	if err != nil {
		t.Fatal(err)
	}
	for field, value := range reflect.ValueOf(defaults).Fields() {
		values[field.Name] = value.Int()
	}
	return values
}

func TestLimitsTableMatchesTheCode(t *testing.T) {
	units := map[string]int64{
		"": 1, "bytes": 1, "KiB": 1 << 10, "MiB": 1 << 20,
		"ms": int64(time.Millisecond), "s": int64(time.Second), "min": int64(time.Minute), "h": int64(time.Hour),
	}
	row := regexp.MustCompile("(?m)^\\| [^|]+ \\| ([0-9,]+) ?(\\w*) \\|.*\\| `(\\w+)` \\|$")
	code := limitsInCode(t)
	for _, m := range row.FindAllStringSubmatch(repositoryFile(t, "docs/operations.md"), -1) {
		n, err := strconv.ParseInt(strings.ReplaceAll(m[1], ",", ""), 10, 64)
		if want, ok := code[m[3]]; err != nil || !ok || n*units[m[2]] != want {
			t.Errorf("docs/operations.md gives %s as %s %s, and the code as %d", m[3], m[1], m[2], want)
		}
		delete(code, m[3])
	}
	for name, value := range code {
		t.Errorf("docs/operations.md has no row for %s, which is %d", name, value)
	}
}
