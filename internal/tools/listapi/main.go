// Listapi prints the public API of the module in a directory, sorted, with one
// line for each thing that a program can rely on, flags and routes included.
// A compatible change only adds lines: so parameters have no names, and an
// interface is a single line, which for one that programs cannot implement says
// only that. A package that offers programs nothing has no line.
package main

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"log"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// asReleased keeps the spelling of a line that is in a release's record.
var asReleased = strings.NewReplacer("cluster.Keeper type sealed interface", "cluster.Keeper type interface{unseal func() (keeper.Keeper)}")

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: listapi DIRECTORY")
	}
	list := func(args ...string) string {
		cmd := exec.Command("go", append([]string{"list"}, args...)...)
		cmd.Dir, cmd.Stderr = os.Args[1], os.Stderr
		out, err := cmd.Output()
		if err != nil {
			log.Fatalf("go list %v: %v", args, err)
		}
		return strings.TrimSpace(string(out))
	}
	public := slices.DeleteFunc(strings.Fields(list("-f", `{{if ne .Name "main"}}{{.ImportPath}}{{end}}`, "./...")),
		func(path string) bool { return strings.Contains(path+"/", "/internal/") })
	exports := map[string]string{}
	for line := range strings.SplitSeq(list(append([]string{"-export", "-f", "{{.ImportPath}} {{.Export}}"}, public...)...), "\n") {
		path, export, _ := strings.Cut(line, " ")
		exports[path] = export
	}
	packages := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(exports[path])
	})

	var lines []string
	for _, path := range public {
		pkg, err := packages.Import(path)
		if err != nil {
			log.Fatal(err)
		}
		before := len(lines)
		for _, name := range pkg.Scope().Names() {
			if token.IsExported(name) && name != "Internal" { // which only this module can call
				for _, fact := range facts(pkg.Scope().Lookup(name)) {
					lines = append(lines, asReleased.Replace(pkg.Name()+"."+name+fact))
				}
			}
		}
		if len(lines) > before {
			lines = append(lines, "package "+path)
		}
	}
	const eachFile = `{{range .GoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}`
	for file := range strings.Lines(list("-f", eachFile, "./cmd/...", "./examples/...", "./stress/...")) {
		facts, err := programFacts(strings.TrimSpace(file))
		if err != nil {
			log.Fatal(err)
		}
		lines = append(lines, facts...)
	}
	slices.Sort(lines)
	fmt.Println(strings.Join(lines, "\n"))
}

func facts(object types.Object) []string {
	switch o := object.(type) {
	case *types.Const:
		return []string{" const " + text(o.Type()) + " = " + o.Val().ExactString()}
	case *types.Var:
		return []string{" var " + text(o.Type())}
	case *types.TypeName:
		if o.IsAlias() {
			return []string{" = " + text(types.Unalias(o.Type()))}
		}
		return typeFacts(o.Type().(*types.Named))
	}
	return []string{" " + text(object.Type())}
}

func typeFacts(t *types.Named) []string {
	facts := []string{" type" + typeParams(t.TypeParams()) + " " + text(t.Underlying())}
	if s, ok := t.Underlying().(*types.Struct); ok {
		if types.Comparable(t) {
			facts = append(facts, " comparable")
		}
		for field := range s.Fields() {
			if field.Exported() {
				facts = append(facts, "."+field.Name()+" field "+text(field.Type()))
			}
		}
	}
	for receiver, of := range map[string]types.Type{" method ": t, " pointer method ": types.NewPointer(t)} {
		for method := range types.NewMethodSet(of).Methods() {
			onValue := types.NewMethodSet(t).Lookup(method.Obj().Pkg(), method.Obj().Name()) != nil
			if method.Obj().Exported() && (of == types.Type(t) || !onValue) {
				facts = append(facts, "."+method.Obj().Name()+receiver+text(method.Type()))
			}
		}
	}
	return facts
}

func text(t types.Type) string {
	switch t := t.(type) {
	case *types.Signature:
		return strings.TrimSuffix("func"+typeParams(t.TypeParams())+tuple(t.Params(), t.Variadic())+" "+tuple(t.Results(), false), " ()")
	case *types.Struct:
		return "struct"
	case *types.Interface:
		if t.IsMethodSet() && !t.Empty() {
			var methods []string
			for method := range t.Methods() {
				if !method.Exported() {
					return "sealed interface"
				}
				methods = append(methods, method.Name()+" "+text(method.Type()))
			}
			return "interface{" + strings.Join(methods, "; ") + "}"
		}
	}
	return types.TypeString(t, (*types.Package).Name)
}

func tuple(t *types.Tuple, variadic bool) string {
	var parts []string
	for v := range t.Variables() {
		parts = append(parts, text(v.Type()))
	}
	if last := len(parts) - 1; variadic {
		parts[last] = "..." + strings.TrimPrefix(parts[last], "[]")
	}
	return "(" + strings.Join(parts, ", ") + ")"
}

func typeParams(list *types.TypeParamList) string {
	if list.Len() == 0 {
		return ""
	}
	var parts []string
	for p := range list.TypeParams() {
		parts = append(parts, p.Obj().Name()+" "+text(p.Constraint()))
	}
	return "[" + strings.Join(parts, ", ") + "]"
}
