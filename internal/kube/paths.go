package kube

import (
	"reflect"
	"strings"
)

// Paths is a tree of JSON member names. Nil stands for a whole value. A path passes through lists,
// and so applies to each of their elements.
type Paths map[string]Paths

// NewPaths takes names joined by dots. A last name that has dots of its own goes in brackets, as in
// "metadata.annotations[karpenter.sh/do-not-disrupt]". No path may lead through the end of another.
func NewPaths(paths []string) Paths {
	var root Paths
	for _, path := range paths {
		path, key, bracketed := strings.Cut(strings.TrimSuffix(path, "]"), "[")
		names := strings.Split(path, ".")
		if bracketed {
			names = append(names, key)
		}
		root = root.with(names)
	}
	return root
}

func (p Paths) with(names []string) Paths {
	if len(names) == 0 {
		return nil
	}
	if p == nil {
		p = Paths{}
	}
	p[names[0]] = p[names[0]].with(names[1:])
	return p
}

// Prune deletes, in place, all else from a value of an unstructured object.
func (p Paths) Prune(value any) {
	if p == nil {
		return
	}
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			p.Prune(element)
		}
	case map[string]any:
		for name, member := range value {
			if below, kept := p[name]; kept {
				below.Prune(member)
			} else {
				delete(value, name)
			}
		}
	}
}

// Pruner returns a function that does the same to a value of a Go type, by zeroing fields.
func (p Paths) Pruner(t reflect.Type) func(reflect.Value) {
	if p == nil {
		return func(reflect.Value) {}
	}
	switch t.Kind() {
	case reflect.Pointer:
		prune := p.Pruner(t.Elem())
		return func(v reflect.Value) {
			if !v.IsNil() {
				prune(v.Elem())
			}
		}
	case reflect.Slice:
		prune := p.Pruner(t.Elem())
		return func(v reflect.Value) {
			for i := range v.Len() {
				prune(v.Index(i))
			}
		}
	case reflect.Map:
		return p.pruneEntries
	}
	fields := make([]func(reflect.Value), t.NumField())
	for i := range fields {
		name, _, _ := strings.Cut(t.Field(i).Tag.Get("json"), ",")
		if below, kept := p[name]; kept {
			fields[i] = below.Pruner(t.Field(i).Type)
		} else if name == "" { // inline
			fields[i] = p.Pruner(t.Field(i).Type)
		} else {
			fields[i] = reflect.Value.SetZero
		}
	}
	return func(v reflect.Value) {
		for i, prune := range fields {
			prune(v.Field(i))
		}
	}
}

// pruneEntries makes a new map, since one never shrinks.
func (p Paths) pruneEntries(v reflect.Value) {
	var kept map[string]string
	for key, value := range v.Interface().(map[string]string) {
		if _, ok := p[key]; ok {
			if kept == nil {
				kept = map[string]string{}
			}
			kept[key] = value
		}
	}
	v.Set(reflect.ValueOf(kept))
}
