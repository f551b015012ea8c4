package cluster

// Connections counts the open connections of the current generation's rounds.
func (n *Node) Connections() int { return n.current.Load().mesh.Connections() }
