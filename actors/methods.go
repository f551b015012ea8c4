package actors

import (
	"reflect"
	"sync"

	"github.com/troupe-engine/troupe/internal/errs"
)

// An actorType lists the handlers of a Go type. Callers find one by the address of its
// code, and other processes by its name.
type actorType struct {
	goType reflect.Type
	name   string // with the package's path
	short  string
	byCode map[uintptr]*method
	byName map[string]*method
}

type method struct {
	name  string
	label string // as in Server.Push
	f     reflect.Value
}

var knownTypes sync.Map // of *actorType, by reflect.Type

func typeOf[A any]() *actorType {
	goType := reflect.TypeFor[A]()
	if known, ok := knownTypes.Load(goType); ok {
		return known.(*actorType)
	}
	t := &actorType{
		goType: goType, name: goType.PkgPath() + "." + goType.Name(), short: goType.Name(),
		byCode: map[uintptr]*method{}, byName: map[string]*method{},
	}
	for m := range reflect.TypeFor[*A]().Methods() {
		if isHandler(m.Type) {
			handler := &method{m.Name, t.short + "." + m.Name, m.Func}
			t.byCode[m.Func.Pointer()], t.byName[m.Name] = handler, handler
		}
	}
	known, _ := knownTypes.LoadOrStore(goType, t)
	return known.(*actorType)
}

func isHandler(f reflect.Type) bool {
	return f.NumIn() == 3 && f.In(1) == reflect.TypeFor[*Context]() && !f.IsVariadic() &&
		f.NumOut() == 2 && f.Out(1) == reflect.TypeFor[error]()
}

// methodOf takes a method expression. Any other function is refused in one process too,
// since it could not be called across two.
func (t *actorType) methodOf(f any) (*method, error) {
	if m := t.byCode[reflect.ValueOf(f).Pointer()]; m != nil {
		return m, nil
	}
	return nil, errs.Invalid("the function is not an exported method of %s: write it as (*%[1]s).Name, with no type parameter in it", t.short)
}

// checkIs returns an error unless the actor or mesh called name, of the type called actual, is a t.
func (t *actorType) checkIs(name, actual string) error {
	if actual != t.name {
		return errs.Invalid("%q is of type %s, not %s", name, actual, t.name)
	}
	return nil
}
