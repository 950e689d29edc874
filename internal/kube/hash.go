package kube

// Karpenter and its providers hash with mitchellh/hashstructure, which is built from these two
// steps of 64-bit FNV-1. They are spelt out because hash/fnv allocates.
const fnvOffset, fnvPrime = 14695981039346656037, 1099511628211

// HashText hashes a string as hashstructure does.
func HashText(text string) uint64 {
	sum := uint64(fnvOffset)
	for i := range len(text) {
		sum = sum*fnvPrime ^ uint64(text[i])
	}
	return sum
}

// HashWords joins two hashes in order as hashstructure does, or finishes an unordered sum.
func HashWords(words ...uint64) uint64 {
	sum := uint64(fnvOffset)
	for _, word := range words {
		for shift := 0; shift < 64; shift += 8 {
			sum = sum*fnvPrime ^ word>>shift&0xff
		}
	}
	return sum
}

// HashMember adds a field that is not zero to the hash of a struct, which starts as that of its type's name.
func HashMember(sum uint64, name string, value uint64) uint64 {
	return HashWords(sum ^ HashWords(HashText(name), value))
}
