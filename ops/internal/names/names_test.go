package names

import (
	"errors"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
	"github.com/troupe-engine/troupe/ops"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

func TestANewBuiltinOpTakesNoNameFromAProgram(t *testing.T) {
	const firstRelease, enginePrefix = 104, "troupe."
	plain := 0
	for _, name := range ops.Names() {
		builtin, _ := ops.Lookup(name)
		if !ops.Internal(seal.Key{}).Traits(builtin).Builtin {
			continue
		}
		def := ops.Def{Name: name, Shape: func(*ops.ShapeContext) error { return nil }, Kernel: func(*ops.KernelContext) error { return nil }}
		own, err := ops.Register(def)
		if !strings.HasPrefix(name, enginePrefix) {
			if plain++; !errors.Is(err, errs.AlreadyExists) {
				t.Errorf("registering %s gave the error %v", name, err)
			}
			continue
		}
		found, _ := ops.Lookup(name)
		if _, again := ops.Register(def); err != nil || found != own || !errors.Is(again, errs.AlreadyExists) {
			t.Errorf("%s: the errors are %v and then %v; Lookup finds the program's op: %v", name, err, again, found == own)
		}
	}
	if plain != firstRelease {
		t.Errorf("%d built-in ops have plain names, not %d: the name of a new one must start with %q", plain, firstRelease, enginePrefix)
	}
}
