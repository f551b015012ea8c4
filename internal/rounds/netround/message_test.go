package netround

import "testing"

func TestEveryMessageKindHasARow(t *testing.T) {
	named := map[string]bool{}
	for k := range numMessageKinds {
		name := messageKinds[k].name
		if name == "" || named[name] {
			t.Errorf("message kind %d has no row of its own: its name is %q", k, name)
		}
		named[name] = true
		if k.has(needsCause) && !k.has(hasOutcome) || k.has(hasData) && !k.has(hasDesc) {
			t.Errorf("a %s message needs fields that are not sent", name)
		}
	}
}
