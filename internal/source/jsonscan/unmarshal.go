package jsonscan

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	kjson "k8s.io/apimachinery/pkg/util/json"
)

// Unmarshal decodes the next value with Kubernetes' own decoder, for values
// that are too rare or too intricate to be worth decoding by hand.
func Unmarshal[T any](s *Scanner) T {
	var value T
	start := s.Start()
	if s.Skip(); s.err != nil {
		return value
	}
	data := s.Since(start)
	if len(data) > MaxElements/2 && (bytes.Count(data, []byte("{"))+bytes.Count(data, []byte("null")) > maxStructs || bytes.Count(data, []byte(",")) > MaxElements) {
		s.Fail(start, ErrTooMany)
		return value
	}
	if err := kjson.Unmarshal(data, &value); err != nil {
		decode := func(part []byte) error { return kjson.Unmarshal(part, new(T)) }
		offset, err := blame(data, err, decode)
		s.Fail(start+offset, err)
	}
	return value
}

// blame finds the value that made decode fail, since the errors of durations,
// times and quantities carry no position. It descends into the first child that
// fails without its siblings.
func blame(data []byte, err error, decode func([]byte) error) (int, error) {
	const deeperThanAnyType = 16
	var before, after []byte
	offset := 0
	for range deeperThanAnyType {
		opener, closer := data[:1], data[len(data)-1:]
		if (data[0] != '{' && data[0] != '[') || decode(slices.Concat(before, opener, closer, after)) != nil {
			break
		}
		found := false
		eachChild(data, func(key []byte, start, end int) bool {
			childErr := decode(slices.Concat(before, opener, key, data[start:end], closer, after))
			if found = childErr != nil; found {
				before, after = slices.Concat(before, opener, key), slices.Concat(closer, after)
				data, offset, err = data[start:end], offset+start, childErr
			}
			return !found
		})
		if !found {
			break
		}
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return offset, Mismatch(describe(mismatch.Type), data)
	}
	return offset, fmt.Errorf("invalid value: %.300s", err.Error())
}

// eachChild visits the values in an object, with their `"key":`, or in an array.
func eachChild(data []byte, visit func(key []byte, start, end int) bool) {
	s := New(data)
	child := func(key []byte) bool {
		start := s.Start()
		s.Skip()
		return visit(key, start, s.pos)
	}
	if data[0] == '[' {
		for e := s.Array(); e.Next(); {
			if !child(nil) {
				return
			}
		}
		return
	}
	for m := s.Object(); m.advance(); {
		key, err := json.Marshal(string(m.Key))
		if err != nil || !child(append(key, ':')) {
			return
		}
	}
}

func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return wantString
	case reflect.Bool:
		return wantBool
	case reflect.Slice:
		return wantList
	case reflect.Map, reflect.Struct:
		return wantObject
	case reflect.Int, reflect.Int32, reflect.Int64:
		return wantInteger
	default:
		return t.String()
	}
}
