package yamljson_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"

	"github.com/nodedrift/nodedrift/internal/source/yamljson"
)

// A batch of 1 cuts a List at every item, and the other never.
const everyItem, never = 1, 1 << 30

func convert(text string, batch int) (string, error) {
	var out bytes.Buffer
	err := yamljson.Convert(&out, strings.NewReader(text), yamljson.Limits{Size: 1 << 20, Values: 100_000, Depth: 100, AliasExpansion: 1 << 20, Batch: batch})
	return out.String(), err
}

func values(t *testing.T, stream string) []any {
	t.Helper()
	var all []any
	for d := json.NewDecoder(strings.NewReader(stream)); ; {
		var value any
		d.UseNumber()
		if err := d.Decode(&value); errors.Is(err, io.EOF) {
			return all
		} else if err != nil {
			t.Fatalf("%q is not JSON: %v", stream, err)
		}
		all = append(all, value)
	}
}

func documents() []string {
	return []string{
		"a: [yes, No, on, OFF, y, n, 'yes', \"on\", true, ~, null, '', !!str 1, !!bool yes]",
		"a: [1.10, 1.0, 0777, 0o17, 0x1f, 1_000, 1e3, 1e400, 12:30, 2026-01-02, 2026-01-02T03:04:05Z, 18446744073709551615, 10%, 720h, 08, -0, +1]",
		"on: 1\n2: b\n1.50: c\n'<<': d\ne: <<",
		"a: |\n  #!/bin/sh\n  - x\n\nb: >-\n  folded\n  text\nc: !!binary aGk=\nd: \"\\e[31m caf\u00e9\"\n",
		"base: &b {x: 1, z: 2}\none: {<<: *b, x: 3}\ntwo: {x: 3, <<: *b}\nthree: {<<: [{x: 4}, *b]}\nfour: *b\nempty: [{}, []]",
		"apiVersion: v1\nitems:\n- a: 1\n  b:\n  - 2\n# note\n\n- c: |\n    - 3\n-\n  d: 4\n- 5\nkind: List\nother:\n- 6\n- 7\n",
		"items: # all\r\n  - a\r\n  - b\r\n  - c\r\nkind: List\r\n",
		"items:\n- 1\n- &x 2\n- *x\n- 4\nkind: *x\n",
		"items:\n- 1\n- \"a\n- b\"\n- 3\n",
		"a: \"\nitems:\n- 1\n- 2\n\"\n",
		"--- {apiVersion: v1, items: [{a: 1}, {b: [{}, {}]}, 3, {c: it's}, {d: 'x'', {'},], kind: List, other: [{}, {}]}",
		"{first: [{}, {}], items: [{a: 1}, {b: 2}]}",
		"{items: [{a: \"\\\"}, {\"}, # }, {\n {b: &x 2}, {c: *x}, {d: 4}]}",
		"kind: List\nitems: [{a: 1},\n  {b: 2}, k: {c: 3}, {d: a#b}, {}]\nafter:\n- 1\n- 2\n",
		"a: |\n  x\nb: \"\nitems: [{}, {}]\"\n",
		"{\n  kind: \"List\",\n  items: [{a: 1,},],\n}\n",
	}
}

func TestAgreesWithKubectl(t *testing.T) {
	g := NewWithT(t)
	for _, text := range documents() {
		want, err := yaml.YAMLToJSON([]byte(text))
		g.Expect(err).NotTo(HaveOccurred())
		for _, batch := range []int{everyItem, never} {
			got, err := convert(text, batch)
			g.Expect(err).NotTo(HaveOccurred(), text)
			g.Expect(values(t, got)).To(BeComparableTo(values(t, string(want))), text)
		}
	}
}

func TestValuesStayOnTheirLines(t *testing.T) {
	g := NewWithT(t)
	for _, batch := range []int{everyItem, never} {
		got, err := convert("# 1\n---\n---\nitems:\n- 5\n\n- a: 7\n  b: |\n    text\n- 10\nkind: 11\n---\nc: 13", batch)
		g.Expect(err).NotTo(HaveOccurred())
		lines := strings.Split(got, "\n")
		g.Expect(lines).To(HaveLen(13))
		for number, text := range map[int]string{5: "5", 7: "7", 10: "10", 11: "11", 13: "13"} {
			g.Expect(lines[number-1]).To(ContainSubstring(text))
		}
	}
}

func TestOnlyAListThatCanBeCutMayExceedTheSizeLimit(t *testing.T) {
	g := NewWithT(t)
	items := strings.Repeat("- "+strings.Repeat("x", 1000)+"\n", 2000)
	got, err := convert("items:\n"+items, 4096)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(values(t, got)[0]).To(HaveKeyWithValue("items", HaveLen(2000)))

	flow := strings.Repeat("{a: "+strings.Repeat("x", 1000)+"}, ", 2000)
	for _, list := range []string{"items: [" + flow + "]", "{items: [" + flow + "]}", "---\n{\n  items: [" + strings.ReplaceAll(flow, "{", "{\n") + "],\n}\n"} {
		got, err = convert(list, 4096)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(values(t, got)[0]).To(HaveKeyWithValue("items", HaveLen(2000)))
	}
	_, err = convert("a: ["+strings.Repeat("1,", 100_000)+"]", 4096)
	g.Expect(err).To(MatchError(ContainSubstring("more than the limit of 100000 keys and values")))

	_, err = convert("items:\n- &a 1\n"+items, 4096)
	g.Expect(err).To(MatchError(ContainSubstring("larger than the limit of 1 MiB")))
	_, err = convert("items:\n- a\n- b: c: d\n"+items, 4096)
	g.Expect(err).To(MatchError(HavePrefix("line 3: malformed YAML")))
}

func TestManyDenseDocumentsAreRefused(t *testing.T) {
	_, err := convert(strings.Repeat("---\na: ["+strings.Repeat("x,", 50_000)+"]\n", 5), never)
	NewWithT(t).Expect(err).To(MatchError(ContainSubstring("one for every 6 bytes")))
}

func TestFaults(t *testing.T) {
	bomb := func(format string) string {
		text := "a: &a {k: v}\n"
		for level := 'b'; level <= 'm'; level++ {
			aliases := strings.Repeat("*"+string(level-1)+",", 9)
			text += string(level) + ": &" + string(level) + " " + strings.Replace(format, "%", aliases, 1) + "\n"
		}
		return text
	}
	for text, want := range map[string]string{
		"a: 1\n---\nb: 1\nb: 2":                  `^line 4: duplicate key "b"`,
		"kind: a\nitems:\n- 1\n- 2\nkind: b":     `^line 5: duplicate key "kind"`,
		"items:\n- 1\n- 2\nitems:\n- 3\n- 4\n":   `^line 4: duplicate key "items"`,
		"items:\n- 1\n- 2\n- a: b: c\n- 3":       `^line 4: malformed YAML`,
		"{items: [{},\n{},\n{}, {a: 1,\na: 2}]}": `^line 4: duplicate key "a"`,
		"a: 1\nb: .inf":                          `^line 2: .*quote it`,
		"a: {{ .Values.a }}":                     `^line 1: .*render it first`,
		"a: *nowhere":                            `unknown anchor`,
		"a: &a [*a]":                             `nested deeper`,
		"a: &a {<<: *a}":                         `nested deeper`,
		"a: {<<: 1}":                             `<< takes a mapping`,
		bomb("[%]"):                              `aliases expand past`,
		bomb("{<<: [%]}"):                        `aliases expand past`,
		"a: &a " + strings.Repeat("x", 300000) + "\nb: [*a, *a, *a, *a]": `aliases expand past`,
	} {
		for _, batch := range []int{everyItem, never} {
			_, err := convert(text, batch)
			NewWithT(t).Expect(err).To(MatchError(MatchRegexp(want)), "%.80s", text)
		}
	}
}

// Where the two parsers are known to part: explicit tags and complex keys, which
// Kubernetes manifests do not use, and anything that holds several documents.
var incomparable = regexp.MustCompile(`[!?\x{feff}]|---|\.\.\.|^\x{fffd}`)

func FuzzConvert(f *testing.F) {
	for _, text := range documents() {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		whole, wholeErr := convert(text, never)
		cut, cutErr := convert(text, everyItem)
		if (wholeErr == nil) != (cutErr == nil) && !strings.Contains(text, "<<") {
			t.Fatalf("whole: %v\ncut: %v", wholeErr, cutErr)
		}
		if wholeErr != nil || cutErr != nil {
			return
		}
		got := values(t, whole)
		if !reflect.DeepEqual(values(t, cut), got) {
			t.Fatalf("whole: %s\ncut: %s", whole, cut)
		}
		want, err := yaml.YAMLToJSON([]byte(text))
		if err == nil && len(got) == 1 && !incomparable.MatchString(text) && !reflect.DeepEqual(got, values(t, string(want))) {
			t.Fatalf("got %s\nkubectl reads %s", whole, want)
		}
	})
}
