package httpapi

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

type specParameter struct {
	Ref      string `yaml:"$ref"`
	Name, In string
}

type specOperation struct {
	Parameters  []specParameter
	RequestBody any `yaml:"requestBody"`
}

func TestTheRoutesAreThoseOfTheSpec(t *testing.T) {
	var spec struct {
		Paths map[string]struct {
			Parameters []specParameter
			Operations map[string]specOperation `yaml:",inline"`
		}
		Components struct{ Parameters map[string]specParameter }
	}
	text, err := os.ReadFile("../../docs/openapi.yaml")
	if err == nil {
		err = yaml.Unmarshal(text, &spec)
	}
	if err != nil {
		t.Fatal(err)
	}
	describe := func(method, path string, parameters []string, hasBody bool) string {
		return fmt.Sprintf("%s %s %v, body: %v", strings.ToUpper(method), path, slices.Sorted(slices.Values(parameters)), hasBody)
	}

	var described, served []string
	for route, item := range spec.Paths {
		for method, operation := range item.Operations {
			var names []string
			for _, p := range slices.Concat(item.Parameters, operation.Parameters) {
				if p.Ref != "" {
					p = spec.Components.Parameters[path.Base(p.Ref)]
				}
				if p.In != "path" {
					names = append(names, p.Name)
				}
			}
			described = append(described, describe(method, route, names, operation.RequestBody != nil))
		}
	}
	for _, r := range routes {
		served = append(served, describe(r.method, r.path, r.parameters, r.hasBody))
	}
	slices.Sort(described)
	slices.Sort(served)
	if !slices.Equal(described, served) {
		t.Errorf("openapi.yaml has\n%s\nand the listener has\n%s", strings.Join(described, "\n"), strings.Join(served, "\n"))
	}
}
