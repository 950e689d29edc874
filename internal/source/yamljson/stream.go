// Package yamljson turns a YAML stream into the JSON that kubectl would make of
// it. Every value stays on its line, so that a place in the JSON is a place in
// the YAML, and a long List is converted a few items at a time.
package yamljson

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// Limits bounds the work that a document can cause.
type Limits struct {
	Size           int // bytes that must be parsed at once
	Depth          int // levels of nesting
	AliasExpansion int // bytes that the stream's aliases expand to
	Batch          int // bytes of a List's items to gather before converting them
}

// Error is a fault in the YAML.
type Error struct {
	Line int
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// Convert writes one JSON value to w for each document in r that is not empty.
// Faults in the YAML are of type [*Error].
func Convert(w io.Writer, r io.Reader, limits Limits) error {
	c := converter{w: w, encoder: encoder{limits: limits, line: 1}}
	c.startDocument(1)
	in := bufio.NewReader(r)
	var line []byte
	for number := 1; ; {
		part, err := in.ReadSlice('\n')
		line = append(line, part...)
		switch {
		case len(c.text)+len(line) > limits.Size:
			return c.tooLarge()
		case errors.Is(err, bufio.ErrBufferFull):
			continue
		case err != nil && !errors.Is(err, io.EOF):
			return err
		}
		if err := c.add(line, number); err != nil {
			return err
		}
		if err != nil {
			return c.endDocument()
		}
		line, number = line[:0], number+1
	}
}

// converter gathers lines until it has a document, or a batch of a List's items.
type converter struct {
	encoder
	w    io.Writer
	text []byte

	inItems    bool            // the last top-level key was "items"
	dashColumn int             // where its entries begin, or -1 before the first
	whole      bool            // cutting was tried and is not possible
	cutErr     error           // why the text before that cut did not parse
	written    map[string]bool // the top-level keys already written, once cut
}

const itemsLine = "items:\n"

func (c *converter) startDocument(line int) {
	c.text, c.lineOffset = c.text[:0], line-1
	c.inItems, c.whole, c.cutErr, c.written = false, false, nil, nil
}

func (c *converter) add(line []byte, number int) error {
	content := bytes.TrimLeft(line, " ")
	column := len(line) - len(content)
	content = bytes.TrimRight(content, " \t\r\n")
	switch {
	case len(content) == 0 || content[0] == '#':
	case column == 0 && startsWith(content, "---"):
		if err := c.endDocument(); err != nil {
			return err
		}
		c.startDocument(number)
	case c.inItems && startsWith(content, "-") && (c.dashColumn < 0 || column == c.dashColumn):
		if c.dashColumn >= 0 && !c.whole && len(c.text) >= c.limits.Batch {
			if err := c.cut(number); err != nil {
				return err
			}
		}
		c.dashColumn = column
	case column == 0:
		rest, ok := bytes.CutPrefix(content, []byte("items:"))
		rest = bytes.TrimLeft(rest, " \t")
		c.inItems, c.dashColumn = ok && (len(rest) == 0 || rest[0] == '#'), -1
	case c.dashColumn < 0:
		c.inItems = false
	}
	c.text = append(c.text, line...)
	return nil
}

func startsWith(content []byte, indicator string) bool {
	rest, ok := bytes.CutPrefix(content, []byte(indicator))
	return ok && (len(rest) == 0 || rest[0] == ' ' || rest[0] == '\t')
}

// cut converts the text before the item on the given line. That is safe when
// the text parses alone, which it does not if the dash is inside a quoted
// string, and defines no anchor that later items might use.
func (c *converter) cut(line int) error {
	roots, err := c.parse()
	if err != nil || len(roots) != 1 || !endsWithItems(roots[0]) || hasAnchor(roots[0]) {
		c.whole, c.cutErr = true, err
		return nil //nolint:nilerr // The whole document is parsed, and judged, at its end.
	}
	if err := c.listPart(roots[0], false); err != nil {
		return err
	}
	c.text, c.lineOffset = append(c.text[:0], itemsLine...), line-2
	return c.flush()
}

func endsWithItems(root *yaml.Node) bool {
	n := len(root.Content)
	return root.Kind == yaml.MappingNode && root.Style == 0 && n >= 2 && !slices.ContainsFunc(root.Content, isMerge) &&
		root.Content[n-2].Value == "items" && root.Content[n-1].Kind == yaml.SequenceNode
}

func hasAnchor(n *yaml.Node) bool {
	return n.Anchor != "" || slices.ContainsFunc(n.Content, hasAnchor)
}

// listPart writes one stretch of a List that is being cut. Every part but the
// first begins inside the items, and every part but the last ends there.
func (c *converter) listPart(root *yaml.Node, last bool) error {
	members, err := c.members(root, 0, false)
	if err != nil {
		return err
	}
	first := c.written == nil
	if first {
		c.written = map[string]bool{}
		c.moveTo(root)
		c.out = append(c.out, '{')
	}
	for i, m := range members {
		if i > 0 || !first {
			c.out = append(c.out, ',')
		}
		resumes, pauses := !first && i == 0, !last && i == len(members)-1
		if !resumes {
			if c.written[m.key] {
				return c.duplicate(m)
			}
			c.written[m.key] = true
			c.writeKey(m)
		}
		switch {
		case resumes:
			err = c.elements(m.value, 1, false)
		case pauses:
			c.out = append(c.out, '[')
			err = c.elements(m.value, 1, false)
		default:
			err = c.value(m.value, 1, m.aliased)
		}
		if err != nil {
			return err
		}
		if resumes && !pauses {
			c.out = append(c.out, ']')
		}
	}
	if last {
		c.out = append(c.out, '}')
	}
	return nil
}

func (c *converter) endDocument() error {
	roots, err := c.parse()
	if err != nil {
		return err
	}
	for i, root := range roots {
		switch {
		case i == 0 && c.written != nil:
			err = c.listPart(root, true)
		case root.Kind == yaml.ScalarNode && root.Tag == "!!null":
			continue
		default:
			err = c.value(root, 0, false)
		}
		if err != nil {
			return err
		}
		c.out = append(c.out, ' ')
	}
	return c.flush()
}

func (c *converter) flush() error {
	if len(c.out) == 0 {
		return nil
	}
	_, err := c.w.Write(c.out)
	c.out = c.out[:0]
	return err
}

func (c *converter) tooLarge() error {
	if c.cutErr != nil {
		return c.cutErr
	}
	return &Error{c.lineOffset + 1, fmt.Errorf(
		"the YAML from here on is larger than the limit of %d MiB for one object: if it is a List, save it with -o json", c.limits.Size>>20)}
}

// parse can find several documents, since YAML has more line breaks than "\n".
func (c *converter) parse() ([]*yaml.Node, error) {
	var roots []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(c.text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, c.syntaxError(err)
		}
		roots = append(roots, document.Content...)
	}
}

var parserMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

// syntaxError moves the parser's line number from its text to the whole stream.
func (c *converter) syntaxError(err error) error {
	parts := parserMessage.FindStringSubmatch(err.Error())
	line, convErr := strconv.Atoi(parts[1])
	if convErr != nil {
		line = 1
	}
	// The line is not quoted, since it may be part of userData.
	hint := map[string]string{
		"found character that cannot start any token":    ": look for a tab in the indentation, a Markdown fence, or a value that needs quotes",
		"mapping values are not allowed in this context": ": look just above for wrong indentation, a // comment, or a colon without a plain space after it",
	}[parts[2]]
	return &Error{c.lineOffset + line, fmt.Errorf("malformed YAML: %.200s%s", parts[2], hint)}
}
