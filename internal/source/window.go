package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/nodedrift/nodedrift/internal/source/jsonscan"
	"github.com/nodedrift/nodedrift/internal/source/yamljson"
)

// A window starts small, for a watch event, and grows to a size at which few
// objects straddle its end but it still fits the processor's cache.
const (
	firstWindowSize = 8 << 10
	usualWindowSize = 512 << 10
)

var errTooLarge = fmt.Errorf("larger than the limit of %d MiB for one object", MaxObjectSize>>20)

// window is the part of a stream that is in memory.
type window struct {
	name     string
	r        io.Reader
	readErr  error // why there is no more to read, once that is so
	fromYAML bool
	scanner  *jsonscan.Scanner

	buf     []byte
	pos     int
	counted int // the bytes of buf whose line breaks are in lines
	lines   int
}

func newWindow(name string, r io.Reader, s *jsonscan.Scanner) *window {
	return &window{name: name, r: r, scanner: s}
}

// rest returns the bytes in memory that are not yet consumed.
func (w *window) rest() []byte { return w.buf[w.pos:] }

// line returns the number of the line at the cursor.
func (w *window) line() int {
	w.lines += bytes.Count(w.buf[w.counted:w.pos], []byte{'\n'})
	w.counted = w.pos
	return w.lines + 1
}

// more extends rest. It reports false at the end of the stream or of the limit.
func (w *window) more() bool {
	rest := w.rest()
	if w.readErr != nil || len(rest) >= MaxObjectSize {
		return false
	}
	w.line()
	if size := cap(w.buf); size < usualWindowSize || len(rest) > size/2 {
		w.buf = make([]byte, 0, min(max(2*size, firstWindowSize), MaxObjectSize))
	}
	w.buf, w.pos, w.counted = append(w.buf[:0], rest...), 0, 0
	for len(w.buf) < cap(w.buf) && w.readErr == nil {
		var n int
		n, w.readErr = w.r.Read(w.buf[len(w.buf):cap(w.buf)])
		w.buf = w.buf[:len(w.buf)+n]
	}
	return true
}

// peek consumes white space and returns the next byte, if there is one.
func (w *window) peek() (byte, bool) {
	for {
		if w.pos = jsonscan.SkipSpace(w.buf, w.pos); w.pos < len(w.buf) {
			return w.buf[w.pos], true
		}
		if !w.more() {
			return 0, false
		}
	}
}

// step consumes what scan consumes. If scan runs off the end of the window it is
// run again on a longer one, so it must have no effect unless it succeeds.
func (w *window) step(scan func(*jsonscan.Scanner)) error {
	w.peek()
	s := w.scanner
	for {
		s.Reset(w.rest())
		scan(s)
		err := s.Err()
		if err == nil {
			w.pos += s.Offset()
			return nil
		}
		if errors.Is(err, jsonscan.ErrTruncated) {
			if w.more() {
				continue
			}
			if w.readErr == nil {
				return w.errorAt(0, errTooLarge)
			}
			if err := w.failure(); err != nil {
				return err
			}
		}
		return w.errorAt(s.ErrOffset(), err)
	}
}

// failure returns why reading stopped, unless the stream simply ended.
func (w *window) failure() error {
	if w.readErr == nil || errors.Is(w.readErr, io.EOF) {
		return nil
	}
	if fault, ok := errors.AsType[*yamljson.Error](w.readErr); ok {
		return place{w.name, fault.Line}.wrap(fault.Err)
	}
	return fmt.Errorf("%s: %w", w.name, w.readErr)
}

func (w *window) place() place { return place{w.name, w.line()} }

func (w *window) errorHere(err error) error { return w.place().wrap(err) }

// errorAt describes a fault in the value at the cursor, offset bytes into it.
func (w *window) errorAt(offset int, err error) error {
	data, at := w.rest(), w.place()
	at.line += bytes.Count(bytes.TrimRight(data[:min(offset+1, len(data))], "\n"), []byte{'\n'})
	if field := fieldAt(data, offset); field != "" {
		err = fmt.Errorf("%s: %w", field, err)
	}
	if object := objectName(data); object != "" {
		err = fmt.Errorf("%s: %w", object, err)
	}
	return at.wrap(err)
}

// saved is a value that was set aside until its meaning is known.
type saved struct {
	json []byte
	at   place
}

// window lets a saved value be read as if from where it was found.
func (v saved) window(s *jsonscan.Scanner) *window {
	w := newWindow(v.at.file, nil, s)
	w.buf, w.lines, w.readErr = v.json, v.at.line-1, io.EOF
	return w
}
