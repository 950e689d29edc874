package provider

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"strings"
	"time"
)

// Hash digests the fields of a class's spec that cause drift, so two specs differ in Hash exactly
// when they differ for Karpenter. The spec must have its defaults. Fields that the rules do not
// list are left out.
//
// The providers' Go types would link their clouds' SDKs, so Hash follows the field table with the
// arithmetic of mitchellh/hashstructure. For AWS from hash version v4, and for Azure's v3, the
// result is the provider's own number, except that from v5 AWS XORs it with a term for the
// cluster's CA. For the rest, rely only on whether two results are equal.
func (r *Rules) Hash(spec map[string]any, hashVersion string) uint64 {
	root := r.SpecAt(hashVersion)
	sum := hashValue(root, spec)
	if r.Family != nil {
		sum ^= hashText(r.Family(spec))
	}
	for _, f := range root.Fields {
		if f.hashedApart {
			sum ^= hashFreeForm(spec[f.Name])
		}
	}
	return sum
}

func hashFreeForm(value any) uint64 {
	if members, ok := value.(map[string]any); ok && len(members) == 0 {
		value = nil
	}
	text, _ := json.Marshal(value) // A decoded JSON value always encodes.
	return hashBytes(text)
}

func hashValue(f Field, value any) uint64 {
	members, _ := value.(map[string]any)
	var sum uint64
	switch f.Type {
	case Object:
		sum = hashText(f.GoType)
		for _, member := range f.Fields {
			member = f.inherit(member)
			if value := member.Canonical(members[member.Name]); value != nil && member.Effect == EffectDrift && !member.hashedApart {
				sum = hashWords(sum ^ hashWords(hashText(member.hashedName()), hashValue(member, value)))
			}
		}
		return sum
	case Map:
		for key, member := range members {
			sum ^= hashWords(hashText(key), hashValue(f.Member(key), member))
		}
		return hashWords(sum)
	case List:
		elements, _ := value.([]any)
		for _, element := range elements {
			sum ^= hashValue(f.Element(), element)
		}
		return sum
	case Duration:
		// Both Kubernetes and Karpenter wrap a duration in a struct whose one field is Duration.
		// Karpenter's is a pointer, so its zero is hashed.
		sum = hashText(f.GoType)
		if d, _ := time.ParseDuration(fmt.Sprint(value)); d != 0 || f.GoType == "NillableDuration" {
			sum = hashWords(sum ^ hashWords(hashText("Duration"), hashWords(uint64(d))))
		}
		return sum
	case FreeForm:
		return hashFreeForm(value)
	case Bool:
		if value == true {
			return hashBytes([]byte{1})
		}
		return hashBytes([]byte{0})
	case Int32:
		n, _ := integer(value)
		return hashBytes(binary.LittleEndian.AppendUint32(nil, uint32(n)))
	case Int64:
		n, _ := integer(value)
		return hashWords(uint64(n))
	}
	return hashText(fmt.Sprint(value))
}

func (f Field) hashedName() string {
	if f.GoName != "" || f.Name == "" {
		return f.GoName
	}
	return strings.ToUpper(f.Name[:1]) + f.Name[1:]
}

func hashWords(words ...uint64) uint64 {
	var data []byte
	for _, word := range words {
		data = binary.LittleEndian.AppendUint64(data, word)
	}
	return hashBytes(data)
}

func hashText(text string) uint64 { return hashBytes([]byte(text)) }

func hashBytes(data []byte) uint64 {
	h := fnv.New64()
	h.Write(data)
	return h.Sum64()
}
