package ops

import (
	"errors"
	"strings"
	"testing"

	"github.com/troupe-engine/troupe/internal/errs"
)

func TestANewBuiltinOpTakesNoNameFromAProgram(t *testing.T) {
	const firstRelease = 104
	plain := 0
	for _, name := range Names() {
		builtin, _ := Lookup(name)
		if !builtin.traits.Builtin {
			continue
		}
		def := Def{Name: name, Shape: sameAsInput, Kernel: passInput}
		own, err := Register(def)
		if !strings.HasPrefix(name, enginePrefix) {
			if plain++; !errors.Is(err, errs.AlreadyExists) {
				t.Errorf("registering %s gave the error %v", name, err)
			}
			continue
		}
		found, _ := Lookup(name)
		if _, again := Register(def); err != nil || found != own || !errors.Is(again, errs.AlreadyExists) {
			t.Errorf("%s: the errors are %v and then %v; Lookup finds the program's op: %v", name, err, again, found == own)
		}
		registry.ops[name] = builtin
	}
	if plain != firstRelease {
		t.Errorf("%d built-in ops have plain names, not %d: the name of a new one must start with %q", plain, firstRelease, enginePrefix)
	}
}
