package jsonscan_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/nodedrift/nodedrift/internal/source/jsonscan"
)

func seeds() []string {
	return []string{
		``, `null`, `true`, `nul`, `-`, `-0`, `01`, `1.`, `1e+5`, `1E400`, `-1.5e-3`, `9223372036854775808`, `1.0`,
		`""`, `"a longer string than one word"`, `"\u00e9\ud83d\ude00\ud83d\n"`, "\"\xff\xfe caf\u00e9\"", "\"tab\there\"", `"\x"`, `"\u12g4"`, "\"\x7f\"",
		`[]`, `[,]`, `[1,]`, `[1 2]`, `[}`, `["a","b",null,"a"]`, `["a","b","b","c"]`, `[ "a" , "b" ]`, `["b":"c"]`,
		`{}`, `{,}`, `{"a":1,}`, `{"a" 1}`, `{a:1}`, `{]`, `{"a":"a","b":null,"c":"b"}`, `{"a":"1","a":"2"}`, `{"a":"b","c"}`,
		"{\r\n\t\"a\": [\n                    {\"b\": [[], {}]}\n    ]\n}", "[\v1]", "\x00",
	}
}

// agrees reads data with decode and with Kubernetes' decoder. The space after it
// tells the scanner that a number is complete.
func agrees[T any](t *testing.T, s *jsonscan.Scanner, data []byte, decode func(*jsonscan.Scanner) T) {
	t.Helper()
	var want T
	wantErr := kjson.Unmarshal(data, &want)
	s.Reset(slices.Concat(data, []byte(" ")))
	got := decode(s)
	accepted := s.Err() == nil && s.Start() > len(data)
	switch {
	case s.Err() != nil && strings.Contains(s.Err().Error(), "duplicate key"):
	case accepted != (wantErr == nil):
		t.Fatalf("%q as %T: got error %v, want %v", data, want, s.Err(), wantErr)
	case accepted && !reflect.DeepEqual(got, want):
		t.Fatalf("%q: got %#v, want %#v", data, got, want)
	}
}

// FuzzScanner reads two inputs with one Scanner, so that what it remembers from
// the first is tried on the second.
func FuzzScanner(f *testing.F) {
	for _, seed := range seeds() {
		f.Add([]byte(`["a","b","c"]`), []byte(seed))
		f.Add([]byte(`{"a":"b","c":"d"}`), []byte(seed))
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		s := jsonscan.New(nil)
		var recent jsonscan.Recent[any]
		for _, data := range [][]byte{first, second, first} {
			s.Reset(slices.Concat(data, []byte(" ")))
			if s.Skip(); (s.Err() == nil && s.Start() > len(data)) != json.Valid(data) {
				t.Fatalf("%q: Skip gives %v, json.Valid %v", data, s.Err(), json.Valid(data))
			}
			agrees(t, s, data, (*jsonscan.Scanner).Untyped)
			agrees(t, s, data, (*jsonscan.Scanner).Strings)
			agrees(t, s, data, (*jsonscan.Scanner).StringMap)
			agrees(t, s, data, (*jsonscan.Scanner).Symbol)
			agrees(t, s, data, (*jsonscan.Scanner).Bool)
			agrees(t, s, data, jsonscan.Unmarshal[map[string][]int32])
			agrees(t, s, data, func(s *jsonscan.Scanner) int32 { return int32(s.Int(32)) })
			agrees(t, s, data, func(s *jsonscan.Scanner) any { return recent.Decode(s, (*jsonscan.Scanner).Untyped) })
		}
	})
}

func TestEveryPrefixIsTruncated(t *testing.T) {
	g := NewWithT(t)
	data := []byte(`{"a": [1.5e+3, -20, true, false, null, "caf\u00e9\n and more", {}], "b": {"c": []}}`)
	for n := range len(data) {
		skipping, decoding := jsonscan.New(data[:n]), jsonscan.New(data[:n])
		skipping.Skip()
		decoding.Untyped()
		g.Expect(skipping.Err()).To(MatchError(jsonscan.ErrTruncated), "%s", data[:n])
		g.Expect(decoding.Err()).To(MatchError(jsonscan.ErrTruncated), "%s", data[:n])
	}
}

func TestDepthLimitIsThatOfEncodingJSON(t *testing.T) {
	g := NewWithT(t)
	for _, depth := range []int{jsonscan.MaxDepth, jsonscan.MaxDepth + 1} {
		data := slices.Concat(bytes.Repeat([]byte("["), depth), bytes.Repeat([]byte("]"), depth))
		skipping, decoding := jsonscan.New(data), jsonscan.New(data)
		skipping.Skip()
		decoding.Untyped()
		g.Expect(errors.Is(skipping.Err(), jsonscan.ErrTooDeep)).To(Equal(!json.Valid(data)))
		g.Expect(errors.Is(decoding.Err(), jsonscan.ErrTooDeep)).To(Equal(!json.Valid(data)))
	}
}

func TestMoreStringsThanAreRemembered(t *testing.T) {
	labels, values := map[string]string{}, []string{}
	for i := range 60000 {
		text := string(rune('a'+i%26)) + strings.Repeat("x", i%7) + string(rune(0x4e00+i/3))
		labels[text], values = text, append(values, text)
	}
	asMap, _ := json.Marshal(labels)
	asList, _ := json.Marshal(values)
	s := jsonscan.New(nil)
	for range 2 {
		agrees(t, s, asMap, (*jsonscan.Scanner).StringMap)
		agrees(t, s, asList, (*jsonscan.Scanner).Strings)
	}
}
