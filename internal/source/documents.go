package source

import (
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/nodedrift/nodedrift/internal/source/yamljson"
)

const byteOrderMark = "\ufeff"

var errJoinedFiles = errors.New("a byte-order mark in the middle of the input, as when files are joined: pass each file, or their folder")

// eachDocument calls visit with the cursor of a window on each document, as
// JSON. The stream is read as JSON up to its first document that is not.
func eachDocument(w *window, visit func(*window) error) error {
	separated := true // whether a YAML document may begin here
	for {
		line, indent := nextContent(w)
		switch {
		case len(line) == 0:
			if len(w.rest()) >= MaxObjectSize {
				return w.errorHere(errTooLarge)
			}
			return w.failure()
		case bytes.HasPrefix(line, []byte(byteOrderMark)):
			return w.errorHere(errJoinedFiles)
		case line[0] == '#' || indent == 0 && bytes.HasPrefix(line, []byte("%YAML ")):
			skipLine(w)
		case indent == 0 && isMarker(line):
			w.pos += len("---")
			separated = true
		case separated && !looksLikeJSON(line):
			return eachYAMLDocument(w, visit)
		default:
			w.pos += indent
			if err := visit(w); err != nil {
				return err
			}
			separated = false
		}
	}
}

// nextContent consumes blank lines. It returns the input from the next byte that
// is not white space, and the indentation before it, which it does not consume.
func nextContent(w *window) (content []byte, indent int) {
	const lookahead = 1 << 10
	for {
		rest := w.rest()
		content = bytes.TrimLeft(rest, " \t\r\n")
		blank := bytes.LastIndexByte(rest[:len(rest)-len(content)], '\n') + 1
		w.pos += blank
		if len(content) >= lookahead || !w.more() {
			return content, len(rest) - len(content) - blank
		}
	}
}

func skipLine(w *window) {
	for {
		if end := bytes.IndexAny(w.rest(), "\r\n"); end >= 0 {
			w.pos += end + 1
			return
		}
		if w.pos = len(w.buf); !w.more() {
			return
		}
	}
}

func isMarker(line []byte) bool {
	return (bytes.HasPrefix(line, []byte("---")) || bytes.HasPrefix(line, []byte("..."))) &&
		(len(line) == 3 || strings.IndexByte(" \t\r\n", line[3]) >= 0)
}

// looksLikeJSON tells JSON from YAML's flow style by the quotes on its first key.
func looksLikeJSON(content []byte) bool {
	if content[0] != '{' && content[0] != '[' {
		return false
	}
	inside := bytes.TrimLeft(content, "{[ \t\r\n")
	return len(inside) == 0 || inside[0] == '"' || inside[0] == '}' || inside[0] == ']'
}

func eachYAMLDocument(w *window, visit func(*window) error) error {
	// Blank lines stand in for what is consumed, to keep the line numbers.
	text := io.MultiReader(strings.NewReader(strings.Repeat("\n", w.line()-1)), bytes.NewReader(w.rest()), unread{w})
	limits := yamljson.Limits{Size: MaxObjectSize, Values: MaxYAMLValues, Depth: MaxDepth, AliasExpansion: MaxAliasExpansion, Batch: 64 << 10}
	converted, pipe := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		pipe.CloseWithError(yamljson.Convert(pipe, text, limits))
	}()
	defer func() {
		_ = converted.Close()
		<-done
	}()

	documents := newWindow(w.name, converted, w.scanner)
	documents.fromYAML = true
	for {
		if _, ok := documents.peek(); !ok {
			return documents.failure()
		}
		if err := visit(documents); err != nil {
			return err
		}
	}
}

// unread is the stream beyond a window.
type unread struct{ w *window }

func (u unread) Read(p []byte) (int, error) {
	if u.w.readErr != nil {
		return 0, u.w.readErr
	}
	return u.w.r.Read(p)
}
