package main

import (
	"fmt"
	"go/ast"
	"go/format"
	"go/parser"
	"go/token"
	"path"
	"regexp"
	"slices"
	"strings"
)

// stub panics on a goroutine of its own. On the caller's, which may hold a lock,
// the test's clean-up would run first and wait for that lock for ever.
const stub = `{
go panic(%q) // replace both lines
select {}
}`

// empty replaces the bodies of the named functions with a panic, and keeps their
// comments. A method is named Type.Method.
func empty(name string, source []byte, functions []string, handout string) ([]byte, error) {
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, name, source, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	replace := func(node ast.Node, text string) { // from the end back, so that earlier positions hold
		source = slices.Concat(source[:positions.Position(node.Pos()).Offset], []byte(text), source[positions.Position(node.End()).Offset:])
	}
	missing, used := slices.Clone(functions), map[string]bool{}
	for _, decl := range slices.Backward(file.Decls) {
		if f, ok := decl.(*ast.FuncDecl); ok && slices.Contains(missing, funcName(f)) {
			missing = slices.DeleteFunc(missing, func(n string) bool { return n == funcName(f) })
			replace(f.Body, fmt.Sprintf(stub, "write "+funcName(f)+": see "+handout))
			f.Body = nil
		}
		ast.Inspect(decl, func(n ast.Node) bool {
			if selector, ok := n.(*ast.SelectorExpr); ok {
				used[fmt.Sprint(selector.X)] = true
			}
			return true
		})
	}
	if len(missing) > 0 {
		return nil, fmt.Errorf("%s lists %s, which %s does not have", handout, strings.Join(missing, " and "), name)
	}
	for _, spec := range slices.Backward(file.Imports) {
		if !used[importName(spec)] {
			replace(spec, "// "+spec.Path.Value) // the student is likely to want it back
		}
	}
	return format.Source(source)
}

var majorVersion = regexp.MustCompile(`/v\d+$`)

// importName is the name by which a file refers to an import: rand for math/rand/v2.
func importName(spec *ast.ImportSpec) string {
	if spec.Name != nil {
		return spec.Name.Name
	}
	return path.Base(majorVersion.ReplaceAllString(strings.Trim(spec.Path.Value, `"`), ""))
}

func funcName(f *ast.FuncDecl) string {
	if f.Recv == nil {
		return f.Name.Name
	}
	receiver := f.Recv.List[0].Type
	if pointer, ok := receiver.(*ast.StarExpr); ok {
		receiver = pointer.X
	}
	if generic, ok := receiver.(*ast.IndexExpr); ok {
		receiver = generic.X
	}
	return fmt.Sprintf("%v.%s", receiver, f.Name.Name)
}
