// Package smallmap has a map for keys that are usually few. A small round between
// processes would spend a fifth of its time hashing keys for built-in maps.
package smallmap

const inline = 4

// A Map keeps its first few entries in a list, and the rest in a built-in map. The zero
// Map is empty.
type Map[K comparable, V any] struct {
	n      int
	keys   [inline]K
	values [inline]V
	rest   map[K]V
}

// Len returns the number of entries.
func (m *Map[K, V]) Len() int { return m.n + len(m.rest) }

func (m *Map[K, V]) index(key K) int {
	for i := range m.keys[:m.n] {
		if m.keys[i] == key {
			return i
		}
	}
	return -1
}

// Get returns the value of key, or the zero value.
func (m *Map[K, V]) Get(key K) V {
	value, _ := m.Lookup(key)
	return value
}

// Lookup is Get that also reports whether key has an entry.
func (m *Map[K, V]) Lookup(key K) (value V, ok bool) {
	if i := m.index(key); i >= 0 {
		return m.values[i], true
	}
	if len(m.rest) > 0 {
		value, ok = m.rest[key]
	}
	return value, ok
}

// Add adds a key that has no entry.
func (m *Map[K, V]) Add(key K, value V) {
	switch {
	case m.n < inline:
		m.keys[m.n], m.values[m.n] = key, value
		m.n++
	case m.rest == nil:
		m.rest = map[K]V{key: value}
	default:
		m.rest[key] = value
	}
}

// Set gives key a value, whether or not it has an entry.
func (m *Map[K, V]) Set(key K, value V) {
	if i := m.index(key); i >= 0 {
		m.values[i] = value
	} else if _, ok := m.rest[key]; ok {
		m.rest[key] = value
	} else {
		m.Add(key, value)
	}
}

// Delete removes the entry of key, if there is one.
func (m *Map[K, V]) Delete(key K) {
	i := m.index(key)
	if i < 0 {
		delete(m.rest, key)
		return
	}
	m.n--
	m.keys[i], m.values[i] = m.keys[m.n], m.values[m.n]
	m.keys[m.n], m.values[m.n] = *new(K), *new(V)
}

// Values visits the values in no particular order. The map must not change meanwhile.
func (m *Map[K, V]) Values(yield func(V) bool) {
	for _, value := range m.values[:m.n] {
		if !yield(value) {
			return
		}
	}
	for _, value := range m.rest {
		if !yield(value) {
			return
		}
	}
}
