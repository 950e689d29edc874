// Package yamljson turns a YAML stream into the JSON that kubectl would make of
// it. Every value stays on its line, so that a place in the JSON is a place in
// the YAML, and a long List, in block or flow style, is converted a few items at a time.
package yamljson

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Limits bounds the work that a document can cause.
type Limits struct {
	Size           int // bytes that must be parsed at once
	Values         int // keys and values that must be parsed at once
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
	in := bufio.NewReaderSize(r, 64<<10)
	for number, startsLine := 1, true; ; {
		part, err := in.ReadSlice('\n')
		more := errors.Is(err, bufio.ErrBufferFull)
		if err != nil && !more && !errors.Is(err, io.EOF) {
			return err
		}
		c.read += len(part)
		if err := c.add(part, number, startsLine); err != nil {
			return err
		}
		switch startsLine = !more; {
		case len(c.text) > limits.Size:
			return c.tooLarge()
		case err == nil:
			number++
		case !more:
			return c.endDocument()
		}
	}
}

// converter gathers text until it has a document, or a batch of a List's items.
type converter struct {
	encoder
	w io.Writer
	piece
	cuts  cutFinder
	short int // documents below shortestObject

	batches []*batch        // those that were cut off and are being parsed, side by side
	whole   bool            // cutting was tried and is not possible
	cutErr  error           // why the text before that cut did not parse
	written map[string]bool // the top-level keys already written, once cut
}

// piece is a stretch of a document.
type piece struct {
	text []byte
	// added is how many bytes were put before it to take up the items, and offset its lines in the stream.
	added, offset int
}

type batch struct {
	piece
	style  style
	parsed chan struct{}
	roots  []*yaml.Node
	err    error
}

const (
	// mostBatches bounds the memory of those that are being parsed.
	mostBatches = 4
	// Starting the parser takes far longer than reading a few bytes, so millions of tiny documents would take minutes.
	shortestObject, mostShortDocuments = 64, 100_000
)

func (c *converter) startDocument(line int) {
	c.piece, c.cuts = piece{text: c.text[:0], offset: line - 1}, cutFinder{}
	c.whole, c.cutErr, c.written = false, nil, nil
}

// add takes a line, or a part of a long one.
func (c *converter) add(part []byte, line int, startsLine bool) error {
	from := 0
	if startsLine {
		if startsWith(part, "---") {
			if err := c.endDocument(); err != nil {
				return err
			}
			c.startDocument(line)
			from = len("---")
		}
		isItem, flowFrom := c.cuts.startLine(part[from:])
		if from += flowFrom; isItem {
			if err := c.cut(blockItems, line); err != nil {
				return err
			}
		}
	}
	for {
		i := c.cuts.nextFlowItem(part[from:])
		if i < 0 {
			c.text = append(c.text, part...)
			return nil
		}
		c.text, part, from = append(c.text, part[:from+i]...), part[from+i:], 1
		if err := c.cut(c.cuts.flow, line); err != nil {
			return err
		}
	}
}

// cut sets the text aside, if there is enough of it, before an item that begins on the given line.
func (c *converter) cut(s style, line int) error {
	if c.whole || len(c.text) < c.limits.Batch {
		return nil
	}
	b := &batch{piece: c.piece, style: s, parsed: make(chan struct{})}
	go func(limits Limits) {
		defer close(b.parsed)
		b.roots, b.err = parse(slices.Concat(b.text, []byte(s.closer)), b.offset, limits)
	}(c.limits)
	c.batches = append(c.batches, b)
	c.piece = piece{append(make([]byte, 0, 2*min(c.limits.Batch, len(b.text))), s.opener...), len(s.opener), line - 1 - strings.Count(s.opener, "\n")}
	if len(b.text) > max(16*c.limits.Batch, 1<<10) {
		return c.writeBatches(0) // A large one is parsed alone.
	}
	return c.writeBatches(mostBatches)
}

// writeBatches leaves that many to be parsed. A cut holds if the text before it parses alone, and defines
// no anchor that later items might use. If not, the rest of the document is parsed, and judged, at its end.
func (c *converter) writeBatches(leave int) error {
	for len(c.batches) > leave {
		b := c.batches[0]
		if <-b.parsed; b.err != nil || len(b.roots) != 1 || !endsWithItems(b.roots[0], b.style) || hasAnchor(b.roots[0]) {
			c.undoCuts()
			break
		}
		c.batches[0], c.batches, c.lineOffset = nil, c.batches[1:], b.offset
		if err := c.listPart(b.roots[0], false); err != nil {
			return err
		}
		if err := c.flush(); err != nil {
			return err
		}
	}
	return nil
}

func (c *converter) undoCuts() {
	first := c.batches[0]
	joined := first.piece
	for _, b := range c.batches[1:] {
		joined.text = append(joined.text, b.text[b.added:]...)
	}
	joined.text = append(joined.text, c.text[c.added:]...)
	c.piece, c.batches, c.whole, c.cutErr = joined, nil, true, first.err
}

func endsWithItems(root *yaml.Node, s style) bool {
	n := len(root.Content)
	return root.Kind == yaml.MappingNode && n >= 2 && !slices.ContainsFunc(root.Content, isMerge) &&
		root.Content[n-2].Value == "items" && root.Content[n-1].Kind == yaml.SequenceNode && len(root.Content[n-1].Content) > 0 &&
		root.Style == flowIf(s == flowList) && root.Content[n-1].Style == flowIf(s != blockItems)
}

func flowIf(flow bool) yaml.Style {
	if flow {
		return yaml.FlowStyle
	}
	return 0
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
	if err := c.writeBatches(0); err != nil {
		return err
	}
	if len(c.text) < shortestObject {
		if c.short++; c.short > mostShortDocuments {
			return &Error{c.offset + 1, fmt.Errorf("more than %d documents are too short to be Kubernetes objects", mostShortDocuments)}
		}
	}
	roots, err := parse(c.text, c.offset, c.limits)
	if err != nil {
		return err
	}
	c.lineOffset = c.offset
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
	if err := c.writeBatches(0); err != nil || c.cutErr != nil {
		return cmp.Or(err, c.cutErr)
	}
	return &Error{c.offset + 1, fmt.Errorf(
		"the YAML from here on is larger than the limit of %d MiB for one object: if it is a List, save it with -o json", c.limits.Size>>20)}
}
