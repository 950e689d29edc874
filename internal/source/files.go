package source

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nodedrift/nodedrift/internal/source/jsonscan"
	"github.com/nodedrift/nodedrift/rollup"
)

// Input past these limits is refused. Kubernetes stores objects of up to 1.5 MiB.
const (
	// MaxObjectSize bounds one object, with its indentation. A List can be of any
	// size, unless it is YAML with anchors.
	MaxObjectSize = 32 << 20
	// MaxYAMLValues bounds the keys and values of the same, in YAML.
	MaxYAMLValues = 750_000
	// MaxDepth bounds the nesting of one object.
	MaxDepth = jsonscan.MaxDepth
	// MaxAliasExpansion bounds what the aliases of one YAML file stand for.
	MaxAliasExpansion = 16 << 20
)

// Text returns r as UTF-8, following and dropping its byte-order mark.
func Text(r io.Reader) io.Reader {
	buffered := bufio.NewReader(r)
	switch head, err := buffered.Peek(1); {
	case err != nil:
		return failedReader{err}
	case head[0] < utf8.RuneSelf:
		return buffered // It has no mark, and large reads then copy nothing.
	}
	return transform.NewReader(buffered, unicode.BOMOverride(transform.Nop))
}

type failedReader struct{ err error }

func (f failedReader) Read([]byte) (int, error) { return 0, f.err }

// Load reads the objects in files, folders and, for "-", stdin. Folders are
// searched recursively for .json, .yaml and .yml files that are not hidden.
// It refuses the objects of two clusters.
func Load(paths []string, stdin io.Reader) (*rollup.Input, error) {
	c := NewCollector()
	if err := c.load(paths, stdin); err != nil {
		return nil, err
	}
	return c.Input(), nil
}

// LoadRaw reads the same objects as [Load], each of them whole.
func LoadRaw(paths []string, stdin io.Reader) (*Raw, error) {
	c := NewRawCollector()
	if err := c.load(paths, stdin); err != nil {
		return nil, err
	}
	return c.Raw(), nil
}

func (c *Collector) load(paths []string, stdin io.Reader) error {
	c.origins.tracked, c.decoder.podsAtOnce = true, 512
	if err := readPaths(paths, stdin, c); err != nil {
		return err
	}
	return c.origins.oneCluster()
}

// Document returns the one JSON or YAML document in a file as JSON. A file
// without any gives an empty object.
func Document(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()

	document, found := []byte("{}"), false
	err = eachDocument(newWindow(path, Text(f), jsonscan.New(nil)), func(w *window) error {
		if found {
			return w.errorHere(errors.New("a second document: the file may hold only one"))
		}
		found = true
		return w.step(func(s *jsonscan.Scanner) {
			s.Untyped() // refuses duplicate keys
			document = bytes.Clone(s.Since(0))
		})
	})
	if err != nil {
		return nil, err
	}
	return document, nil
}

func readPaths(paths []string, stdin io.Reader, to sink) error {
	scanner := jsonscan.New(nil)
	read := func(name string, r io.Reader) error {
		w := walker{sink: to}
		return w.read(name, r, scanner)
	}
	for _, path := range paths {
		if path == "-" {
			if stdin == nil {
				return errors.New("standard input is not available")
			}
			if err := read("standard input", stdin); err != nil {
				return err
			}
			continue
		}
		files, err := Files(path)
		if err != nil {
			return err
		}
		for _, file := range files {
			f, err := os.Open(file)
			if err != nil {
				return err
			}
			if err := errors.Join(read(file, f), f.Close()); err != nil {
				return err
			}
		}
	}
	return nil
}

// Files returns the files that [Load] reads for a path.
func Files(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() {
		return []string{path}, nil //nolint:nilerr // Opening it gives the better message.
	}
	files, err := filesIn(path, []os.FileInfo{info})
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s: the folder holds no .json, .yaml or .yml file", path)
	}
	return files, err
}

// filesIn follows links, since skipping a linked folder would hide its objects.
func filesIn(folder string, ancestors []os.FileInfo) ([]string, error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	var files []string
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		path := filepath.Join(folder, entry.Name())
		info, err := os.Stat(path)
		if err != nil || !info.IsDir() {
			if slices.Contains([]string{".json", ".yaml", ".yml"}, strings.ToLower(filepath.Ext(path))) {
				files = append(files, path)
			}
			continue
		}
		if slices.ContainsFunc(ancestors, func(a os.FileInfo) bool { return os.SameFile(a, info) }) {
			continue
		}
		inside, err := filesIn(path, append(ancestors, info))
		if err != nil {
			return nil, err
		}
		files = append(files, inside...)
	}
	return files, nil
}
