package source_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding/unicode"

	"github.com/nodedrift/nodedrift/internal/fakecluster"
	"github.com/nodedrift/nodedrift/internal/source"
)

func join(items []json.RawMessage, separator string, each func(item []byte) string) string {
	var parts []string
	for _, item := range items {
		parts = append(parts, each(item))
	}
	return strings.Join(parts, separator)
}

func asIs(item []byte) string { return string(item) }

// reversed writes every object's keys in falling order.
func reversed(value any) string {
	var parts []string
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			parts = append(parts, reversed(key)+":"+reversed(member))
		}
		slices.Sort(parts)
		slices.Reverse(parts)
		return "{" + strings.Join(parts, ",") + "}"
	case []any:
		for _, element := range value {
			parts = append(parts, reversed(element))
		}
		return "[" + strings.Join(parts, ",") + "]"
	}
	encoded, _ := json.Marshal(value)
	return string(encoded)
}

// typedLists puts each object in a list of its own kind, and takes the kind off it.
func typedLists(t *testing.T, items []json.RawMessage, layout string) string {
	return join(items, "\n", func(item []byte) string {
		var object map[string]any
		if err := json.Unmarshal(item, &object); err != nil {
			t.Fatal(err)
		}
		apiVersion, kind := object["apiVersion"], object["kind"]
		delete(object, "apiVersion")
		delete(object, "kind")
		return fmt.Sprintf(layout, apiVersion, kind, reversed(object))
	})
}

func TestEveryShapeGivesTheSameObjects(t *testing.T) {
	list := readFile(t, clusters+"/kwok/half-rolled.json")
	want, items, asYAML := byReference(t, list), itemsOf(t, list), string(toYAML(t, list))
	yamlOf := func(item []byte) string { return string(toYAML(t, item)) }
	utf16 := func(order unicode.Endianness, text string) string {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
		if err != nil {
			t.Fatal(err)
		}
		return encoded
	}
	var untyped any
	NewWithT(t).Expect(json.Unmarshal(list, &untyped)).To(Succeed())

	for name, input := range map[string]string{
		"concatenated":           join(items, "", asIs),
		"array":                  "[" + join(items, ",", asIs) + "]",
		"array of lists":         "[" + string(list) + `,{"kind":"List","items":null}]`,
		"list without a kind":    `{"items":[` + join(items, ",", asIs) + "]}",
		"keys reversed":          reversed(untyped),
		"typed, kind first":      typedLists(t, items, `{"kind":"%[2]sList","apiVersion":%[1]q,"items":[%[3]s]}`),
		"typed, kind last":       typedLists(t, items, `{"apiVersion":%[1]q,"items":[%[3]s],"kind":"%[2]sList"}`),
		"typed, version last":    typedLists(t, items, `{"kind":"%[2]sList","items":[%[3]s],"apiVersion":%[1]q}`),
		"watch events":           join(items, "\n", func(item []byte) string { return `{"type":"ADDED","object":` + string(item) + "}" }),
		"given twice":            string(list) + string(list),
		"JSON between markers":   "# saved\n---\n" + join(items, "\n---\n", asIs) + "\n# end",
		"JSON, then YAML":        join(items[:9], "\n", asIs) + "\n---\n" + join(items[9:], "---\n", yamlOf),
		"YAML, then JSON":        join(items[:9], "---\n", yamlOf) + "---\n" + join(items[9:], "\n---\n", asIs),
		"YAML documents":         "%YAML 1.1\n---\n# none\n---\n" + join(items, "...\n--- # next\n---\n", yamlOf) + "---\n",
		"YAML indented":          "  " + strings.ReplaceAll(asYAML, "\n", "\n  "),
		"YAML with CRLF":         strings.ReplaceAll(asYAML, "\n", "\r\n"),
		"JSON with CRLF and BOM": "\ufeff" + strings.ReplaceAll(string(list), "\n", "\r\n"),
		"JSON in UTF-16LE":       utf16(unicode.LittleEndian, string(list)),
		"YAML in UTF-16BE":       utf16(unicode.BigEndian, asYAML),
		"among other kinds": `{"apiVersion":"longhorn.io/v1beta2","kind":"Node","metadata":{"name":"n"},"spec":7}` +
			`{"apiVersion":"container.cnrm.cloud.google.com/v1beta1","kind":"NodePool"}{"replicas":2}` + string(list),
	} {
		t.Run(name, func(t *testing.T) { expectSame(t, mustLoad(t, input), want) })
	}
}

func TestObjectsThatStraddleReads(t *testing.T) {
	list := clusterJSON(t, fakecluster.Options{Claims: 150, Pools: 3, PodsPerNode: 3, Varied: true})
	want := byReference(t, list)
	got, err := source.Load([]string{"-"}, iotest.HalfReader(bytes.NewReader(list)))
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	expectSame(t, got, want)
	expectSame(t, mustLoad(t, string(toYAML(t, list))), want)

	// Padding moves the end of the first read across every byte of the list.
	small := `{"apiVersion":"v1","nodedrift":{"format":1},"items":[` + pod("a", `"generation":123`) + `, null],"kind":"List","metadata":{"x":12}}`
	want = mustLoad(t, small)
	for shift := range len(small) + 1 {
		first := `{"padding":"` + strings.Repeat("x", 8<<10-shift-len(`[{"padding":""},`)) + `"}`
		expectSame(t, mustLoad(t, "["+first+","+small+"]"), want)
	}
}

func writeFiles(t *testing.T, files map[string]string) string {
	t.Helper()
	g, folder := NewWithT(t), t.TempDir()
	for name, content := range files {
		path := filepath.Join(folder, name)
		g.Expect(os.MkdirAll(filepath.Dir(path), 0o700)).To(Succeed())
		g.Expect(os.WriteFile(path, []byte(content), 0o600)).To(Succeed())
	}
	return folder
}

func TestFolders(t *testing.T) {
	g := NewWithT(t)
	folder := writeFiles(t, map[string]string{
		"a.json": pod("a", ""), "deep/er/b.YAML": pod("b", ""), "deep/c.yml": pod("c", ""), "empty.yaml": "",
		"notes.txt": "{", ".hidden.json": "{", ".git/d.json": "{",
	})
	linked := writeFiles(t, map[string]string{"e.json": pod("e", "")})
	g.Expect(os.Symlink(linked, filepath.Join(folder, "linked"))).To(Succeed())
	g.Expect(os.Symlink(folder, filepath.Join(folder, "deep", "loop"))).To(Succeed())

	objects, err := source.Load([]string{folder, "-"}, strings.NewReader(pod("f", "")))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(names(objects.Pods)).To(ConsistOf("a", "b", "c", "e", "f"))

	_, err = source.Load([]string{filepath.Join(folder, "notes.txt")}, nil)
	g.Expect(err).To(MatchError(ContainSubstring("notes.txt:1: the input ends unexpectedly")))
	_, err = source.Load([]string{filepath.Join(folder, "absent")}, nil)
	g.Expect(err).To(MatchError(os.ErrNotExist))
	_, err = source.Load([]string{t.TempDir()}, nil)
	g.Expect(err).To(MatchError(ContainSubstring("holds no .json")))
}

func TestDocument(t *testing.T) {
	g := NewWithT(t)
	read := func(content string) ([]byte, error) {
		return source.Document(filepath.Join(writeFiles(t, map[string]string{"params": content}), "params"))
	}
	for content, want := range map[string]string{
		"":                                    `{}`,
		"# nothing\n---\n":                    `{}`,
		"\ufeff{\"a\": 1}\r\n":                `{"a":1}`,
		"---\na: &x [yes, '2']\nb: *x\n---\n": `{"a":[true,"2"],"b":[true,"2"]}`,
		"{a: 1}":                              `{"a":1}`,
		"12":                                  `12`,
	} {
		g.Expect(read(content)).To(MatchJSON(want), content)
	}
	for content, want := range map[string]string{
		"a: 1\n---\nb: 2":     "params:3: a second document",
		"a: 1\na: 2":          `params:2: duplicate key "a"`,
		"{\"a\":1,\n\"a\":2}": `params:2: a: duplicate key "a"`,
		`{"a":`:               "truncated",
	} {
		_, err := read(content)
		g.Expect(err).To(MatchError(ContainSubstring(want)), content)
	}
}
