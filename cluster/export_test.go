package cluster

import "time"

// SetArrivalCheck sets how long a rank that gives up waits to hear who has come.
func (c *Config) SetArrivalCheck(limit time.Duration) { c.arrivalCheck = limit }

// Connections counts the open connections of the current generation's rounds.
func (n *Node) Connections() int { return n.current.Load().mesh.Connections() }
