package provider

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// WithDefaults returns a copy of a JSON value as the API server would store it: null members
// dropped, and defaults filled in wherever their parent is present.
func (f Field) WithDefaults(value any) any {
	switch value := value.(type) {
	case map[string]any:
		out := make(map[string]any, len(value))
		for name, member := range value {
			if member != nil {
				out[name] = f.Member(name).WithDefaults(member)
			}
		}
		for _, member := range f.Fields {
			if out[member.Name] == nil && member.Default != nil {
				out[member.Name] = member.WithDefaults(asJSONValue(member.Default))
			}
		}
		return out
	case []any:
		out := make([]any, len(value))
		for i, element := range value {
			out[i] = f.Element().WithDefaults(element)
		}
		return out
	}
	return value
}

// asJSONValue lets a table give a default as any Go value, such as an int or a []string.
func asJSONValue(value any) (out any) {
	data, _ := json.Marshal(value) // One that does not encode is no default.
	_ = json.Unmarshal(data, &out)
	return out
}

// Validate reports what the API server would refuse in the shape of a JSON value that has its
// defaults. Members that f does not list are let through. Secret values are never quoted.
func (f Field) Validate(path *field.Path, value any) field.ErrorList {
	if want := f.wrongType(value); want != "" {
		return field.ErrorList{field.TypeInvalid(path, f.shown(value), "must be "+want)}
	}
	var errs field.ErrorList
	switch value := value.(type) {
	case map[string]any:
		for _, member := range f.Fields {
			if member.Required && value[member.Name] == nil {
				errs = append(errs, field.Required(path.Child(member.Name), ""))
			}
		}
		for _, name := range slices.Sorted(maps.Keys(value)) {
			errs = append(errs, f.Member(name).Validate(path.Child(name), value[name])...)
		}
	case []any:
		for i, element := range value {
			errs = append(errs, f.Element().Validate(path.Index(i), element)...)
		}
	case string:
		if len(f.Enum) > 0 && !slices.Contains(f.Enum, value) {
			errs = append(errs, field.NotSupported(path, value, f.Enum))
		} else if problem := f.badText(value); problem != "" {
			errs = append(errs, field.Invalid(path, f.shown(value), problem))
		}
	default:
		n, ok := integer(value)
		if ok && f.Type == Quantity && f.badText(fmt.Sprint(n)) != "" {
			errs = append(errs, field.Invalid(path, n, "must be a quantity with a unit, such as 100Gi"))
		}
		if ok && f.Min != nil && float64(n) < *f.Min {
			errs = append(errs, field.Invalid(path, n, fmt.Sprintf("must be at least %v", *f.Min)))
		}
		if ok && f.Max != nil && float64(n) > *f.Max {
			errs = append(errs, field.Invalid(path, n, fmt.Sprintf("must be at most %v", *f.Max)))
		}
	}
	return errs
}

func (f Field) shown(value any) any {
	switch value.(type) {
	case map[string]any, []any:
		return field.OmitValueType{}
	}
	if f.Secret {
		return field.OmitValueType{}
	}
	return value
}

// wrongType names the type that value should have, or returns "" if it has it.
func (f Field) wrongType(value any) string {
	_, isText := value.(string)
	_, isBool := value.(bool)
	_, isMap := value.(map[string]any)
	_, isList := value.([]any)
	n, isInteger := integer(value)
	switch {
	case f.Type == String && (isMap || isList):
		return "a string"
	case f.Type == String && !isText:
		return "a string: put it in quotes"
	case f.Type == Duration && !isText:
		return "a duration such as 720h"
	case f.Type == Quantity && !isText && !isInteger:
		return `a whole number, or a quantity in quotes such as "1.5" or "100Gi"`
	case f.Type == Bool && !isBool:
		return "true or false, without quotes"
	case f.Type == Int64 && !isInteger, f.Type == Int32 && (!isInteger || n != int64(int32(n))):
		return "a whole number, without quotes"
	case (f.Type == Object || f.Type == Map) && !isMap:
		return "a mapping"
	case f.Type == List && !isList:
		return "a list"
	}
	return ""
}

func (f Field) badText(value string) string {
	matches := true
	if f.Pattern != "" {
		matches, _ = regexp.MatchString(f.Pattern, value)
	}
	switch f.Type {
	case Duration:
		if _, err := time.ParseDuration(value); !matches || err != nil && value != "Never" {
			return "must be a duration in hours, minutes or seconds, such as 720h"
		}
	case Quantity:
		if _, ok := parseQuantity(value); !ok {
			return "must be a quantity such as 100Gi"
		}
	}
	if !matches {
		return "must match " + f.Pattern
	}
	return ""
}

// Canonical returns the one spelling of a scalar that all equal values share, or nil for a value
// that counts as absent.
func (f Field) Canonical(value any) any {
	if n, ok := integer(value); ok {
		value = n
	}
	if f.ZeroIsAbsent && (value == "" || value == false || value == int64(0)) {
		return nil
	}
	switch f.Type {
	case Duration:
		d, err := time.ParseDuration(fmt.Sprint(value))
		if err == nil && d == 0 && f.ZeroIsAbsent {
			return nil
		}
		if err == nil {
			return d.String()
		}
	case Quantity:
		if q, ok := parseQuantity(fmt.Sprint(value)); ok {
			return q.String()
		}
	}
	return value
}

// parseQuantity refuses long exponents, on which resource.ParseQuantity spends minutes.
func parseQuantity(value string) (resource.Quantity, bool) {
	if i := strings.IndexAny(value, "eE"); i >= 0 && len(value)-i > 4 {
		return resource.Quantity{}, false
	}
	q, err := resource.ParseQuantity(value)
	return q, err == nil
}

// integer returns a JSON number that is whole, whichever Go type its decoder chose.
func integer(value any) (int64, bool) {
	switch n := value.(type) {
	case int64:
		return n, true
	case int:
		return int64(n), true
	case float64:
		return int64(n), n == math.Trunc(n) && math.Abs(n) < 1<<53
	}
	return 0, false
}
