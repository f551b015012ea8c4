package netround

import "slices"

// OwesScopes reports whether another rank has yet to leave a scope that this process has opened.
func (m *Machine) OwesScopes() bool {
	for _, e := range m.endpoints {
		for s := range e.scopes.Values {
			if s.openedBy(s.rank) && s.left != nil {
				return m.refusal == nil
			}
		}
	}
	return false
}

// OpenRounds returns what reports whether any round that is open now, still is.
func (m *Machine) OpenRounds() func() bool {
	latest := m.serial
	return func() bool {
		return slices.ContainsFunc(slices.Collect(m.live.Values), func(x *exchange) bool { return x.serial <= latest })
	}
}
