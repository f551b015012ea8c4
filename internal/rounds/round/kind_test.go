package round

import "testing"

func TestEveryKindHasARow(t *testing.T) {
	named := map[string]Kind{}
	for k := range NumKinds {
		name := kinds[k].name
		if other, taken := named[name]; taken || name == "" {
			t.Errorf("kind %d has no row of its own: its name is %q, and the name of kind %d is %q", k, name, other, kinds[other].name)
		}
		named[name] = k
		if k.AllowsQuorum() && !k.Rooted() {
			t.Errorf("%v allows a quorum, and has no root to decide it", k)
		}
		if k.Partitioned() && (!k.sized() || k.holdable()) {
			t.Errorf("the parts of %v would not be checked", k)
		}
	}
}

func TestAKindFromALaterReleaseHasANameAndNoTraits(t *testing.T) {
	const unknown = Kind(200)
	if got := (Desc{Kind: unknown, Len: 3, Root: 1}).String(); got != "kind(200)" || unknown.has(^traits(0)) {
		t.Errorf("it is described as %q, and has the traits %b", got, kinds[unknown].traits)
	}
}
