package source

import (
	"strings"

	"github.com/nodedrift/nodedrift/internal/source/jsonscan"
)

type typeMeta struct{ apiVersion, kind string }

func (t typeMeta) complete() bool { return t.apiVersion != "" && t.kind != "" }

func (t typeMeta) isList() bool { return strings.HasSuffix(t.kind, "List") }

// itemType returns the type that a typed list gives its items, if it is one.
func (t typeMeta) itemType() typeMeta {
	if kind, ok := strings.CutSuffix(t.kind, "List"); ok && kind != "" {
		return typeMeta{t.apiVersion, kind}
	}
	return typeMeta{}
}

// or fills in what is missing.
func (t typeMeta) or(other typeMeta) typeMeta {
	if t.apiVersion == "" {
		t.apiVersion = other.apiVersion
	}
	if t.kind == "" {
		t.kind = other.kind
	}
	return t
}

// header is what the top-level members of a JSON object say about its nature.
type header struct {
	typeMeta
	hasItems    bool // the cursor is on their value
	oddItemsAt  int  // the offset of items that are no array
	hasMetadata bool

	continueToken, resourceVersion string
	dumpAt                         int // the offset of the dump's header

	eventType string // of a watch event
	objectAt  int    // the offset of a watch event's object
}

// scan reads members up to the items of a list, or until it is plain that the
// object is no list.
func (h *header) scan(s *jsonscan.Scanner, m jsonscan.Members) {
	defer m.Close()
	for m.Next() {
		switch key, c := string(m.Key), s.Peek(); {
		case key == "apiVersion":
			h.setOnce(s, key, &h.apiVersion)
		case key == "kind":
			h.setOnce(s, key, &h.kind)
		case strings.HasPrefix(key, byteOrderMark):
			s.Fail(s.Offset(), errJoinedFiles)
		case key == "items" && h.hasItems:
			s.Fail(s.Offset(), jsonscan.DuplicateKey("items"))
		case key == "items" && (c == '[' || c == 'n'):
			h.hasItems = true
			return
		case key == "metadata" && c == '{':
			h.scanMetadata(s)
		case key == "nodedrift" && c == '{':
			h.dumpAt = s.Offset()
			s.Skip()
		case key == "type":
			h.eventType = optionalText(s)
		case key == "object" && c == '{':
			h.objectAt = s.Offset()
			s.Skip()
		case key == "items":
			h.oddItemsAt = s.Offset()
			s.Skip()
		default:
			m.Skip()
		}
		if h.complete() && !h.isList() && !h.hasItems {
			return
		}
	}
}

func (h *header) setOnce(s *jsonscan.Scanner, key string, field *string) {
	if *field != "" {
		s.Fail(s.Offset(), jsonscan.DuplicateKey(strings.Clone(key)))
	}
	*field = optionalText(s)
}

func (h *header) scanMetadata(s *jsonscan.Scanner) {
	h.hasMetadata = true
	for m := s.Object(); m.Next(); {
		switch string(m.Key) {
		case "continue":
			h.continueToken = optionalText(s)
		case "resourceVersion":
			h.resourceVersion = optionalText(s)
		default:
			m.Skip()
		}
	}
}

// optionalText passes over a value that is no string, for documents that may
// turn out not to be Kubernetes objects.
func optionalText(s *jsonscan.Scanner) string {
	if s.Peek() != '"' {
		s.Skip()
		return ""
	}
	return s.Symbol()
}
