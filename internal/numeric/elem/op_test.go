package elem_test

import (
	"errors"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

func TestARefusalNamesTheCallersType(t *testing.T) {
	for name, want := range map[string]string{"": "not int64", "int": "not int"} {
		if err := elem.Mean.CheckAs(elem.Int64, name); !errors.Is(err, errs.InvalidArgument) || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("got %v, want an invalid argument that ends in %q", err, want)
		}
	}
}
