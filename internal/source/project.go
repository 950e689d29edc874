package source

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/nodedrift/nodedrift/internal/kube"
	"github.com/nodedrift/nodedrift/internal/source/jsonscan"
	"github.com/nodedrift/nodedrift/rollup"
)

// pathsOf has the fields that the library reads of each kind, and groupOf each kind's group.
var pathsOf, groupOf = func() (map[string]kube.Paths, map[string]string) {
	paths, groups := map[string]kube.Paths{}, map[string]string{}
	for _, k := range rollup.Reads() {
		paths[k.Kind], groups[k.Kind] = kube.NewPaths(k.Paths), k.Group
	}
	return paths, groups
}()

// project consumes a value, and appends the JSON of what the paths keep of it.
func project(s *jsonscan.Scanner, paths kube.Paths, out []byte) []byte {
	if paths == nil || s.Peek() != '[' {
		return projectElement(s, paths, out)
	}
	out = append(out, '[')
	for e := s.Array(); e.Next(); {
		out = projectElement(s, paths, separated(out))
	}
	return append(out, ']')
}

func projectElement(s *jsonscan.Scanner, paths kube.Paths, out []byte) []byte {
	if start := s.Start(); paths == nil || s.Peek() != '{' {
		s.Skip()
		return append(out, s.Since(start)...)
	}
	out = append(out, '{')
	for m := s.Object(); m.Next(); {
		out = projectMember(s, &m, paths, out)
	}
	return append(out, '}')
}

func projectMember(s *jsonscan.Scanner, m *jsonscan.Members, paths kube.Paths, out []byte) []byte {
	below, kept := paths[string(m.Key)]
	if !kept {
		m.Skip()
		return out
	}
	out = append(append(append(separated(out), '"'), m.Key...), '"', ':')
	return project(s, below, out)
}

func separated(out []byte) []byte {
	if last := out[len(out)-1]; last != '{' && last != '[' {
		return append(out, ',')
	}
	return out
}

// unmarshal decodes what was kept of the value at start.
func unmarshal[T any](s *jsonscan.Scanner, start int, kept []byte) (value T) {
	if s.Err() != nil {
		return value
	}
	inner := jsonscan.New(append(kept, ' ')) // A number needs something behind it.
	if value = jsonscan.Unmarshal[T](inner); inner.Err() != nil {
		passOn(s, start, kept, inner)
	}
	return value
}

// passOn reports a fault in what was kept of the value at start: in its own place if that is all of the value.
func passOn(s *jsonscan.Scanner, start int, kept []byte, inner *jsonscan.Scanner) {
	if bytes.Equal(kept, s.Since(start)) {
		s.Fail(start+inner.ErrOffset(), inner.Err())
	} else if field := fieldAt(kept, inner.ErrOffset()); field != "" {
		s.Fail(start, fmt.Errorf("%s: %w", field, inner.Err()))
	}
	s.Fail(start, inner.Err())
}

// shared decodes equal JSON once, so that equal values share their memory. The zero value is ready to use.
type shared[T any] struct {
	values map[string]T
	size   int
	kept   []byte
	// check, if there is one, looks for a quantity that must not be parsed.
	check func(*jsonscan.Scanner)
}

// maxSharedBytes bounds the JSON that a shared remembers. It starts afresh when it is full.
const maxSharedBytes = 4 << 20

func (c *shared[T]) decode(s *jsonscan.Scanner, paths kube.Paths) T {
	start := s.Start()
	c.kept = project(s, paths, c.kept[:0])
	return c.of(s, start, c.kept)
}

func (c *shared[T]) of(s *jsonscan.Scanner, start int, kept []byte) T {
	value, known := c.values[string(kept)]
	if known || s.Err() != nil {
		return value
	}
	if c.check != nil {
		inner := jsonscan.New(kept)
		if c.check(inner); errors.Is(inner.Err(), errHugeQuantity) {
			passOn(s, start, kept, inner)
		}
	}
	if value = unmarshal[T](s, start, kept); s.Err() == nil {
		if c.size += len(kept); c.values == nil || c.size > maxSharedBytes {
			c.values, c.size = map[string]T{}, len(kept)
		}
		c.values[string(kept)] = value
	}
	return value
}
