package policy

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/util"
)

// The files are named one by one, to leave their tests out.
//
//go:embed rego/main/main.rego
//go:embed rego/driftgate/params/params.rego rego/driftgate/shape/shape.rego rego/driftgate/scope/scope.rego
//go:embed rego/driftgate/rules/denials.rego rego/driftgate/rules/warnings.rego rego/driftgate/rules/workloads.rego
var pack embed.FS

const (
	// paramsKey is the one top-level key of a parameters file.
	paramsKey = "nodedrift"
	// paramsRule is the default rule that finds fault with parameters.
	paramsRule = "parameters"
)

func packModules() (map[string]string, error) {
	modules := map[string]string{}
	err := fs.WalkDir(pack, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := pack.ReadFile(path)
		modules[path] = string(text)
		return err
	})
	return modules, err
}

// runPack evaluates the default rules. They check the parameters themselves, so that stock tools
// refuse what we refuse; here such a denial becomes an error.
func (s sandbox) runPack(ctx context.Context, input ast.Value) (Decision, error) {
	modules, err := packModules()
	if err != nil {
		return Decision{}, err
	}
	found, err := s.run(ctx, modules, input)
	if err != nil {
		return Decision{}, err
	}
	var faults []string
	for _, denial := range sorted(found.Denials, nil) {
		if denial.Rule == paramsRule {
			faults = append(faults, denial.Msg)
		}
	}
	if len(faults) > 0 {
		return Decision{}, fmt.Errorf("parameters: %s", strings.Join(faults, "; "))
	}
	return found, nil
}

// decodeParams returns Rego's data document. Rego cannot list that document's keys, so they are
// checked here.
func decodeParams(params []byte) (map[string]any, error) {
	var file any
	if len(params) > 0 {
		if err := util.UnmarshalJSON(params, &file); err != nil {
			return nil, fmt.Errorf("parameters: not valid JSON: %w", err)
		}
	}
	if file == nil {
		return map[string]any{}, nil
	}
	data, ok := file.(map[string]any)
	if !ok {
		return nil, fmt.Errorf("parameters: the file must be a mapping with the top-level key %q", paramsKey)
	}
	for _, key := range slices.Sorted(maps.Keys(data)) {
		if key != paramsKey {
			return nil, fmt.Errorf("parameters: unknown top-level key %q: put parameters under %q, and your own under %q",
				key, paramsKey, paramsKey+".custom")
		}
	}
	return data, nil
}
