package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/nodedrift/nodedrift/internal/source/jsonscan"
)

// item is one value found in the input, outside any object.
type item struct {
	typeMeta
	hasMetadata bool
	deleted     bool // it came in a DELETED watch event
	in          *window
}

// sink receives what a walker finds.
type sink interface {
	// take consumes the item at the cursor, which need not be an object. It
	// reports faults through s, and has no effect if there is one.
	take(s *jsonscan.Scanner, it item)
	// listed is told of a complete list, and of the header if it is a dump.
	listed(list typeMeta, dump *DumpHeader)
}

// walker flattens the lists, arrays and watch events of a stream.
type walker struct {
	sink  sink
	paged bool // the caller fetches the remaining pages of a list

	continueToken, resourceVersion string
}

// list is a list whose items are being read.
type list struct {
	header
	dump    *DumpHeader
	typed   int     // items that had a type of their own
	untyped []saved // items that wait for the list's type
}

func (k *walker) read(name string, r io.Reader, s *jsonscan.Scanner) error {
	return eachDocument(newWindow(name, Text(r), s), func(w *window) error { return k.value(w, nil, 0) })
}

// value reads a document, or an element of an array or of the items of parent.
func (k *walker) value(w *window, parent *list, depth int) error {
	if depth > MaxDepth {
		return w.errorHere(jsonscan.ErrTooDeep)
	}
	if c, _ := w.peek(); c == '[' {
		return k.array(w, nil, depth)
	}
	var opened *list
	err := w.step(func(s *jsonscan.Scanner) { opened = k.object(w, s, parent) })
	if err != nil || opened == nil {
		return err
	}
	return k.list(w, opened, depth)
}

// object passes on the object at the cursor. If that is a list it returns it
// instead, with the cursor on its items.
func (k *walker) object(w *window, s *jsonscan.Scanner, parent *list) *list {
	if s.Peek() != '{' {
		k.sink.take(s, item{in: w})
		return nil
	}
	if parent != nil && parent.itemType().complete() {
		k.sink.take(s, item{typeMeta: parent.itemType(), in: w})
		return nil
	}
	var h header
	h.scan(s, s.Object())
	switch {
	case s.Err() != nil:
	case h.hasItems:
		l := &list{header: h}
		l.readDumpHeader(s)
		return l
	case h.isList() && h.oddItemsAt > 0:
		s.Seek(h.oddItemsAt)
		s.Array()
	case h.kind == "" && h.objectAt > 0 && isWatchEvent(h.eventType):
		k.watchEvent(w, s, h)
	case parent != nil && !h.complete() && len(parent.untyped) == jsonscan.MaxElements:
		s.Fail(0, errNoKind)
	case parent != nil && !h.complete() && !parent.complete():
		parent.untyped = append(parent.untyped, saved{bytes.Clone(s.Since(0)), w.place()})
	default:
		s.Seek(0)
		k.sink.take(s, item{typeMeta: h.typeMeta, hasMetadata: h.hasMetadata, in: w})
		if parent != nil && h.complete() {
			parent.typed++
		}
	}
	return nil
}

func (l *list) readDumpHeader(s *jsonscan.Scanner) {
	if l.dumpAt > 0 {
		end := s.Offset()
		s.Seek(l.dumpAt)
		l.dump, l.dumpAt = decodeDumpHeader(s), 0
		s.Seek(end)
	}
}

func (k *walker) array(w *window, parent *list, depth int) error {
	w.pos++
	for first := true; ; first = false {
		c, _ := w.peek()
		if c == ']' {
			w.pos++
			return nil
		}
		if !first {
			if err := w.step(func(s *jsonscan.Scanner) { s.Expect(',') }); err != nil {
				return err
			}
		}
		if err := k.value(w, parent, depth+1); err != nil {
			return err
		}
	}
}

func (k *walker) list(w *window, l *list, depth int) error {
	var err error
	if c, _ := w.peek(); c == '[' {
		err = k.array(w, l, depth)
	} else {
		err = w.step(func(s *jsonscan.Scanner) { s.Array() })
	}
	if err != nil {
		return err
	}
	head := l.header
	err = w.step(func(s *jsonscan.Scanner) {
		l.header = head
		l.scan(s, s.Resume())
		l.readDumpHeader(s)
	})
	switch {
	case err != nil:
		return err
	case w.fromYAML && !l.isList() && (l.typed > 0 || l.apiVersion == "v1" && len(l.kind) < len("List")):
		// YAML has no closing bracket: the missing kind is the only sign of a cut.
		return w.errorHere(errors.New(`the items are not followed by "kind: List": the input is truncated, so save it again`))
	case l.continueToken != "" && !k.paged:
		return w.errorHere(errors.New("the list is incomplete, since metadata.continue points to a further page: save it with kubectl get, which fetches them all"))
	}
	for i, v := range l.untyped {
		l.untyped[i] = saved{}
		in := v.window(w.scanner)
		if err := in.step(func(s *jsonscan.Scanner) {
			var h header
			h.scan(s, s.Object())
			s.Seek(0)
			k.sink.take(s, item{typeMeta: h.or(l.itemType()), hasMetadata: h.hasMetadata, in: in})
		}); err != nil {
			return err
		}
	}
	k.continueToken, k.resourceVersion = l.continueToken, l.resourceVersion
	k.sink.listed(l.typeMeta, l.dump)
	return nil
}

func isWatchEvent(eventType string) bool {
	switch eventType {
	case "ADDED", "MODIFIED", "DELETED", "BOOKMARK", "ERROR":
		return true
	}
	return false
}

// watchEvent is called with the cursor behind the event.
func (k *walker) watchEvent(w *window, s *jsonscan.Scanner, event header) {
	end := s.Offset()
	var h header
	var message string
	s.Seek(event.objectAt)
	for m := s.Object(); m.Next(); {
		switch string(m.Key) {
		case "apiVersion":
			h.apiVersion = s.Symbol()
		case "kind":
			h.kind = s.Symbol()
		case "metadata":
			h.scanMetadata(s)
		case "message":
			message = optionalText(s)
		default:
			m.Skip()
		}
	}
	s.Seek(event.objectAt)
	switch event.eventType {
	case "ERROR":
		s.Fail(0, fmt.Errorf("the watch failed: %s", printable(message)))
	case "BOOKMARK":
	default:
		k.sink.take(s, item{typeMeta: h.typeMeta, hasMetadata: true, deleted: event.eventType == "DELETED", in: w})
	}
	s.Seek(end)
	k.resourceVersion = h.resourceVersion
}
