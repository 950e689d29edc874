package yamljson

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/nodedrift/nodedrift/internal/source/jsonscan"
)

// encoder writes parsed YAML as JSON.
type encoder struct {
	limits     Limits
	out        []byte
	line       int // the line that the output has reached
	lineOffset int // the lines of the stream before the parsed text
	expanded   int // bytes that aliases have stood for
	// read is the bytes of the stream so far, and values those that were written out in them.
	read, values int
}

type member struct {
	key         string
	keyAt       *yaml.Node
	value       *yaml.Node
	aliased     bool // reached through an alias
	writtenHere bool // not from a merge
}

func (e *encoder) fault(n *yaml.Node, err error) error { return &Error{e.lineOffset + n.Line, err} }

func (e *encoder) duplicate(m member) error {
	return e.fault(m.keyAt, fmt.Errorf("%w, or put --- between two documents", jsonscan.DuplicateKey(m.key)))
}

func (e *encoder) moveTo(n *yaml.Node) {
	for ; e.line < e.lineOffset+n.Line; e.line++ {
		e.out = append(e.out, '\n')
	}
}

// visit holds a node against the limits. An alias to its own ancestor ends here.
func (e *encoder) visit(n *yaml.Node, depth int, aliased bool) error {
	// Parsing costs by the value, and kubectl's YAML has over ten bytes for each.
	const nodeCost, fewestBytes = 8, 6
	if aliased {
		e.expanded += nodeCost + len(n.Value)
	} else if e.values++; e.values > e.limits.Values+e.read/fewestBytes {
		return e.fault(n, fmt.Errorf("the YAML has more than the limit of %d values and one for every %d bytes: save it with -o json", e.limits.Values, fewestBytes))
	}
	if e.expanded > e.limits.AliasExpansion {
		return e.fault(n, fmt.Errorf("YAML aliases expand past the limit of %d MiB", e.limits.AliasExpansion>>20))
	}
	if depth > e.limits.Depth {
		return e.fault(n, fmt.Errorf("nested deeper than the limit of %d levels", e.limits.Depth))
	}
	return nil
}

func (e *encoder) value(n *yaml.Node, depth int, aliased bool) error {
	e.moveTo(n)
	if n.Kind == yaml.AliasNode {
		n, aliased = n.Alias, true
	}
	err := e.visit(n, depth, aliased)
	if err != nil {
		return err
	}
	switch n.Kind {
	case yaml.MappingNode:
		return e.mapping(n, depth, aliased)
	case yaml.SequenceNode:
		e.out = append(e.out, '[')
		err = e.elements(n, depth, aliased)
		e.out = append(e.out, ']')
		return err
	default:
		return e.scalar(n)
	}
}

func (e *encoder) elements(n *yaml.Node, depth int, aliased bool) error {
	for i, element := range n.Content {
		if i > 0 {
			e.out = append(e.out, ',')
		}
		if err := e.value(element, depth+1, aliased); err != nil {
			return err
		}
	}
	return nil
}

func (e *encoder) mapping(n *yaml.Node, depth int, aliased bool) error {
	members, err := e.members(n, depth, aliased)
	if err != nil {
		return err
	}
	e.out = append(e.out, '{')
	for i, m := range members {
		if i > 0 {
			e.out = append(e.out, ',')
		}
		e.writeKey(m)
		if err := e.value(m.value, depth+1, m.aliased); err != nil {
			return err
		}
	}
	e.out = append(e.out, '}')
	return nil
}

func (e *encoder) writeKey(m member) {
	e.moveTo(m.keyAt)
	e.out = append(appendString(e.out, m.key), ':')
}

func isMerge(n *yaml.Node) bool { return n.Tag == "!!merge" && n.Value == "<<" }

// members resolves a mapping's keys and merges. As in kubectl, and unlike in the
// YAML specification, a merge overrides the keys that stand before it.
func (e *encoder) members(n *yaml.Node, depth int, aliased bool) ([]member, error) {
	members := make([]member, 0, len(n.Content)/2)
	index := map[string]int{}
	set := func(m member) {
		if i, ok := index[m.key]; ok {
			m.writtenHere = m.writtenHere || members[i].writtenHere
			members[i] = m
			return
		}
		index[m.key] = len(members)
		members = append(members, m)
	}
	for i := 0; i+1 < len(n.Content); i += 2 {
		keyAt, value := n.Content[i], n.Content[i+1]
		if isMerge(keyAt) {
			if err := e.merge(value, depth+1, aliased, set); err != nil {
				return nil, err
			}
			continue
		}
		key, err := e.key(keyAt, aliased)
		if err != nil {
			return nil, err
		}
		m := member{key: key, keyAt: keyAt, value: value, aliased: aliased, writtenHere: true}
		if i, ok := index[key]; ok && members[i].writtenHere {
			return nil, e.duplicate(m)
		}
		set(m)
	}
	return members, nil
}

func (e *encoder) merge(value *yaml.Node, depth int, aliased bool, set func(member)) error {
	sources := []*yaml.Node{value}
	if value.Kind == yaml.SequenceNode {
		sources = value.Content
	}
	for i := len(sources) - 1; i >= 0; i-- { // the first of several wins
		source, aliased := sources[i], aliased
		if source.Kind == yaml.AliasNode {
			source, aliased = source.Alias, true
		}
		if source.Kind != yaml.MappingNode {
			return e.fault(sources[i], errors.New("malformed YAML: << takes a mapping or a list of mappings"))
		}
		if err := e.visit(source, depth, aliased); err != nil {
			return err
		}
		members, err := e.members(source, depth, aliased)
		if err != nil {
			return err
		}
		for _, m := range members {
			if err := e.visit(m.keyAt, depth, true); err != nil {
				return err
			}
			m.writtenHere = false
			set(m)
		}
	}
	return nil
}

func (e *encoder) key(n *yaml.Node, aliased bool) (string, error) {
	if n.Kind == yaml.AliasNode {
		n, aliased = n.Alias, true
	}
	if err := e.visit(n, 0, aliased); err != nil {
		return "", err
	}
	if isPlainlyText(n) {
		return n.Value, nil
	}
	if n.Kind == yaml.ScalarNode {
		key, err := e.resolve(n)
		if err != nil {
			return "", err
		}
		switch key := key.(type) {
		case string:
			return key, nil
		case float64:
			return strconv.FormatFloat(key, 'g', -1, 32), nil
		case bool, int, int64:
			return fmt.Sprint(key), nil
		}
	}
	return "", e.fault(n, errors.New("malformed YAML: a key must be a string; if this is a template, render it first"))
}

func (e *encoder) scalar(n *yaml.Node) error {
	if isPlainlyText(n) {
		e.out = appendString(e.out, n.Value)
		return nil
	}
	value, err := e.resolve(n)
	if err != nil {
		return err
	}
	if text, ok := value.(string); ok {
		e.out = appendString(e.out, text)
		return nil
	}
	encoded, err := json.Marshal(value)
	if err != nil {
		return e.fault(n, fmt.Errorf("the number %.40q has no JSON form: quote it", n.Value))
	}
	e.out = append(e.out, encoded...)
	return nil
}

// isPlainlyText spares most scalars the cost of resolve: no further spelling of true or false is this long.
func isPlainlyText(n *yaml.Node) bool {
	return n.Kind == yaml.ScalarNode && n.Tag == "!!str" && len(n.Value) > len("off")
}

// resolve gives a scalar its YAML 1.1 meaning. The parser follows YAML 1.2,
// which has fewer spellings of true and false.
func (e *encoder) resolve(n *yaml.Node) (any, error) {
	if n.Style == 0 || n.Tag == "!!bool" {
		switch n.Value {
		case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
			return true, nil
		case "n", "N", "no", "No", "NO", "off", "Off", "OFF":
			return false, nil
		}
	}
	switch n.Tag {
	case "!!null", "!!bool", "!!int", "!!float", "!!binary":
		var value any
		if err := n.Decode(&value); err != nil {
			return nil, e.fault(n, fmt.Errorf("malformed YAML: the value is not a valid %s", n.Tag))
		}
		return value, nil
	default:
		return n.Value, nil
	}
}

func appendString(out []byte, text string) []byte {
	if strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		escaped, _ := json.Marshal(text) // cannot fail for a string
		return append(out, escaped...)
	}
	return append(append(append(out, '"'), text...), '"')
}
