package policy

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/rego"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/storage/inmem"
)

// sandbox is all that a policy can see, apart from its input.
type sandbox struct {
	params storage.Store
	now    time.Time
}

func newSandbox(in Input, params []byte) (sandbox, error) {
	data, err := decodeParams(params)
	if err != nil {
		return sandbox{}, err
	}
	// Given a zero time, OPA would read the real clock.
	s := sandbox{params: inmem.NewFromObject(data), now: time.Unix(0, 0)}
	if in.Report != nil && !in.Report.Time.IsZero() {
		s.now = in.Report.Time
	}
	return s, nil
}

// run gathers the findings of a set of modules. It returns as soon as ctx ends: OPA stops too, but
// only between steps, and not while it compiles or is inside most builtins.
func (s sandbox) run(ctx context.Context, sources map[string]string, input ast.Value) (Decision, error) {
	type outcome struct {
		found Decision
		err   error
	}
	done := make(chan outcome, 1)
	sources = maps.Clone(sources) // The goroutine may outlive the call.
	go func() {
		var out outcome
		defer func() {
			if cause := recover(); cause != nil {
				out.err = fmt.Errorf("evaluating the policies: %v", cause)
			}
			done <- out
		}()
		out.found, out.err = s.evaluate(ctx, sources, input)
	}()
	select {
	case out := <-done:
		if ctx.Err() == nil {
			return out.found, out.err
		}
	case <-ctx.Done():
	}
	return Decision{}, context.Cause(ctx)
}

func (s sandbox) evaluate(ctx context.Context, sources map[string]string, input ast.Value) (Decision, error) {
	allowed := capabilities()
	modules := make(map[string]*ast.Module, len(sources))
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		module, err := ast.ParseModuleWithOpts(name, sources[name], ast.ParserOptions{ProcessAnnotation: true, Capabilities: allowed})
		if err != nil {
			return Decision{}, fmt.Errorf("parsing policy %s: %w", name, err)
		}
		modules[name] = module
	}
	compiler := ast.NewCompiler().WithCapabilities(allowed)
	if compiler.Compile(modules); compiler.Failed() {
		return Decision{}, fmt.Errorf("compiling the policies: %w", compiler.Errors)
	}
	rules, err := findRules(modules)
	if err != nil {
		return Decision{}, err
	}
	var found Decision
	for _, r := range rules {
		results, err := rego.New(
			rego.ParsedQuery(r.query()), rego.Compiler(compiler), rego.Capabilities(allowed), rego.Store(s.params),
			rego.ParsedInput(input), rego.Time(s.now), rego.StrictBuiltinErrors(true),
		).Eval(ctx)
		if err != nil {
			return Decision{}, fmt.Errorf("evaluating %s: %w", r.name, err)
		}
		findings, err := r.findings(results)
		if err != nil {
			return Decision{}, err
		}
		if r.warns {
			found.Warnings = append(found.Warnings, findings...)
		} else {
			found.Denials = append(found.Denials, findings...)
		}
	}
	return found, nil
}

// capabilities leaves out the builtins that reach beyond the input. A JSON schema can refer to a
// URL or a file.
func capabilities() *ast.Capabilities {
	withheld := []string{ast.HTTPSend.Name, ast.OPARuntime.Name, ast.JSONMatchSchema.Name, ast.JSONSchemaVerify.Name}
	allowed := ast.CapabilitiesForThisVersion()
	allowed.AllowNet = []string{}
	allowed.Builtins = slices.DeleteFunc(slices.Clone(allowed.Builtins), func(b *ast.Builtin) bool {
		return strings.HasPrefix(b.Name, "net.") || slices.Contains(withheld, b.Name)
	})
	return allowed
}
