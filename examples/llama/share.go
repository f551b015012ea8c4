package main

// A span is the entries from start up to end.
type span struct{ start, end int }

func (s span) len() int { return s.end - s.start }

func (s span) times(n int) span { return span{s.start * n, s.end * n} }

// part returns the i'th of n nearly equal parts of a length. The longer ones come first.
func part(length, i, n int) span {
	edge := func(i int) int { return i*(length/n) + min(i, length%n) }
	return span{edge(i), edge(i + 1)}
}

// A share is what one replica holds of the model. Any of it may be empty.
type share struct {
	heads, groups span // of queries, and of keys and values
	inner         span // of the feed-forward layers
	words         span // of the vocabulary
}

// shareOf gives a replica whole groups of heads. With more replicas than groups, several
// hold a group's keys and values, and divide its query heads among them.
func (c *config) shareOf(replica, replicas int) share {
	s := share{inner: part(c.Intermediate, replica, replicas), words: part(c.Vocabulary, replica, replicas)}
	perGroup := c.Heads / c.Groups
	if replicas <= c.Groups {
		s.groups = part(c.Groups, replica, replicas)
		s.heads = s.groups.times(perGroup)
		return s
	}
	group := 0
	for part(replicas, group, c.Groups).end <= replica {
		group++
	}
	team := part(replicas, group, c.Groups)
	if own := part(perGroup, replica-team.start, team.len()); own.len() > 0 {
		s.groups, s.heads = span{group, group + 1}, span{group*perGroup + own.start, group*perGroup + own.end}
	}
	return s
}
