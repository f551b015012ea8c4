package netround

// BindAcross is Bind for the scope of members, of which one, rank, is in this
// process. It returns that rank's handle.
func (m *Machine) BindAcross(n uint64, members []int, rank int) any {
	s := m.endpointOf(rank).scope(scopeID{kind: streamScope, serial: n})
	s.enter(members, nil)
	return s
}
