package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

func walkthrough(t *testing.T, rows string) [][]string {
	text, err := os.ReadFile("../docs/walkthrough.md")
	found := regexp.MustCompile(rows).FindAllStringSubmatch(string(text), -1)
	if len(found) == 0 {
		t.Fatalf("no row matches %s: %v", rows, err)
	}
	return found
}

func TestWalkthroughNamesWhatExists(t *testing.T) {
	for _, row := range walkthrough(t, "(?m)^\\| `([^`]+\\.\\w+)`([^|]*)\\|") {
		source, err := os.ReadFile(filepath.Join("..", row[1]))
		if err != nil {
			t.Error(err)
		}
		if err != nil || filepath.Ext(row[1]) != ".go" {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), row[1], source, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		declared := map[string]bool{}
		ast.Inspect(file, func(n ast.Node) bool {
			switch n := n.(type) {
			case *ast.FuncDecl:
				declared[funcName(n)] = true
				return false
			case *ast.TypeSpec:
				declared[n.Name.Name] = true
			case *ast.ValueSpec:
				declared[n.Names[0].Name] = true
			}
			return true
		})
		for _, name := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(row[2], -1) {
			if !declared[name[1]] {
				t.Errorf("%s has no %s", row[1], name[1])
			}
		}
	}
}

func TestWalkthroughGivesTheCoresSize(t *testing.T) {
	var allLines, allCode int
	for _, row := range walkthrough(t, "(?m)^\\| (`internal/\\w+`|all) \\| ([\\d,]+) \\| ([\\d,]+) \\|") {
		lines, code := allLines, allCode
		if row[1] != "all" {
			lines, code = measure(t, strings.Trim(row[1], "`"))
			allLines, allCode = allLines+lines, allCode+code
		}
		for i, measured := range []int{lines, code} {
			// A little slack, so that not every change has to touch the page.
			if given, err := strconv.Atoi(strings.ReplaceAll(row[2+i], ",", "")); err != nil || max(given-measured, measured-given) > 100 {
				t.Errorf("%s has %d lines, %d of them code; the page says %s and %s", row[1], lines, code, row[2], row[3])
				break
			}
		}
	}
}

func measure(t *testing.T, dir string) (lines, code int) {
	paths, err := filepath.Glob(fmt.Sprintf("../%s/*.go", dir))
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range paths {
		source, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		for line := range strings.Lines(string(source)) {
			lines++
			line = strings.TrimSpace(line)
			if line != "" && !strings.HasPrefix(line, "//") {
				code++
			}
		}
	}
	return lines, code
}
