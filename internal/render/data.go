package render

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"unicode/utf8"

	"sigs.k8s.io/yaml"
)

// CleanJSON escapes what JSON allows in a string but a terminal or a CI log would act on. The
// values that it encodes stay the same.
func CleanJSON(data []byte) []byte {
	data = bytes.ReplaceAll(data, []byte("##"), []byte(`#\u0023`))
	if !slices.ContainsFunc(data, func(b byte) bool { return b >= 0x7f }) {
		return data
	}
	out := make([]byte, 0, len(data))
	for _, r := range string(data) {
		if r >= 0x7f && r <= 0xffff && unprintable(r) {
			out = fmt.Appendf(out, `\u%04x`, r)
		} else {
			out = utf8.AppendRune(out, r)
		}
	}
	return out
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

func needsJSONForm(data []byte) bool {
	return bytes.Contains(data, []byte(`\u`)) || bytes.Contains(data, []byte("::"))
}

// CleanYAML converts what [CleanJSON] returned. The YAML encoder would undo those escapes, and could
// start a line with a workflow command, so such strings keep their JSON form, which is YAML too.
func CleanYAML(cleanJSON []byte) ([]byte, error) {
	if !needsJSONForm(cleanJSON) {
		return yaml.JSONToYAML(cleanJSON)
	}
	// No input can hold its own digest.
	token := fmt.Sprintf("kept-%.8x-", sha256.Sum256(cleanJSON))
	var kept [][]byte
	data, err := yaml.JSONToYAML(jsonString.ReplaceAllFunc(cleanJSON, func(literal []byte) []byte {
		if !needsJSONForm(literal) {
			return literal
		}
		kept = append(kept, literal)
		return fmt.Appendf(nil, `"%s%d"`, token, len(kept)-1)
	}))
	return regexp.MustCompile(token+"[0-9]+").ReplaceAllFunc(data, func(found []byte) []byte {
		i, _ := strconv.Atoi(string(found[len(token):]))
		return kept[i]
	}), err
}
