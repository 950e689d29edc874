package source

import "hash/maphash"

// index finds an object's position by the hash of its key, in a fifth of the memory that the keys would
// take. The few keys whose hash is taken are kept apart. The zero value is ready to use.
type index struct {
	seed     maphash.Seed
	byHash   map[uint32]int32
	collided map[objectKey]int
}

func (x *index) hash(key objectKey) uint32 {
	if x.byHash == nil {
		*x = index{maphash.MakeSeed(), map[uint32]int32{}, map[objectKey]int{}}
	}
	return uint32(maphash.Comparable(x.seed, key))
}

// candidate returns the only position that the key can be at.
func (x *index) candidate(key objectKey) (int, bool) {
	if i, ok := x.collided[key]; ok {
		return i, true
	}
	i, ok := x.byHash[x.hash(key)]
	return int(i), ok
}

// add takes a key that is not there.
func (x *index) add(key objectKey, position int) {
	hash := x.hash(key)
	if _, taken := x.byHash[hash]; taken {
		x.collided[key] = position
	} else {
		x.byHash[hash] = int32(position)
	}
}

// remove takes a key that is there.
func (x *index) remove(key objectKey) {
	if _, ok := x.collided[key]; ok {
		delete(x.collided, key)
	} else {
		delete(x.byHash, x.hash(key))
	}
}
