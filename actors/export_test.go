package actors

// Held counts what s remembers, which must be nothing once all its actors have stopped.
func (s *System) Held() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.cells) + len(s.names) + len(s.claims) + len(s.meshes) + len(s.meshNames)
}
