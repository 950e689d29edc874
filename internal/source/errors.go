package source

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodedrift/nodedrift/internal/source/jsonscan"
)

type place struct {
	file string
	line int
}

func (p place) wrap(err error) error { return fmt.Errorf("%s:%d: %w", p.file, p.line, err) }

// objectName says which object data begins with, as far as that can be read.
func objectName(data []byte) string {
	s := jsonscan.New(data)
	var kind, namespace, name string
	for m := s.Object(); m.Next(); {
		switch string(m.Key) {
		case "kind":
			kind = optionalText(s)
		case "metadata":
			for meta := s.Object(); meta.Next(); {
				switch string(meta.Key) {
				case "name":
					name = optionalText(s)
				case "namespace":
					namespace = optionalText(s)
				default:
					meta.Skip()
				}
			}
		default:
			m.Skip()
		}
	}
	if namespace != "" && name != "" {
		name = namespace + "/" + name
	}
	return strings.TrimSpace(printable(kind) + " " + printable(name))
}

// fieldAt returns the path to the value at offset, or to the last before it that
// can be read.
func fieldAt(data []byte, offset int) string {
	if offset == 0 || len(data) == 0 || data[0] != '{' {
		return ""
	}
	d := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for d.InputOffset() <= int64(offset) {
		if _, err := d.ReadToken(); err != nil {
			break
		}
	}
	var path strings.Builder
	level := 0
	for token := range d.StackPointer().Tokens() {
		level++
		if kind, _ := d.StackIndex(level); kind == '[' {
			path.WriteString("[" + token + "]")
		} else {
			if token != "" {
				token = jsonscan.ShownKey(token)
			}
			path.WriteString("." + token)
		}
	}
	return printable(strings.TrimLeft(path.String(), ". "))
}

// printable keeps text from the input short and free of control characters.
func printable(text string) string {
	const limit = 320 // a namespace and a name
	if strings.Contains(strings.TrimSpace(text), "\n") {
		return "(several lines)" // They may be a script that has slipped.
	}
	if len(text) > limit {
		text = text[:limit] + "..."
	}
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}
