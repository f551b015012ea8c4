package release

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
)

// A source is a Go file of the repository that is not a test, for any platform.
type source struct {
	*ast.File
	fset *token.FileSet
	dir  string // from the root, which is "."
}

func (s source) at(n ast.Node) token.Position { return s.fset.Position(n.Pos()) }

// folderOf returns the folder of an import, if it is one of our own packages.
func folderOf(spec *ast.ImportSpec) (string, bool) {
	rest, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`)+"/", module+"/")
	return path.Clean(rest), ours
}

var parseSources = sync.OnceValues(func() (all []source, err error) {
	fset := token.NewFileSet()
	err = fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (entry.Name() == "testdata" || entry.Name()[0] == '.'):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(fset, filepath.Join(root, name), nil, parser.ParseComments|parser.SkipObjectResolution)
		all = append(all, source{file, fset, path.Dir(name)})
		return err
	})
	return all, err
})

func sources(t *testing.T) []source {
	t.Helper()
	all, err := parseSources()
	if err != nil || len(all) == 0 {
		t.Fatalf("parsed %d files: %v", len(all), err)
	}
	return all
}

func TestInternalStaysShort(t *testing.T) {
	const limit = 12
	entries, err := os.ReadDir(filepath.Join(root, "internal"))
	if err != nil {
		t.Fatal(err)
	}
	if len(entries) > limit {
		t.Errorf("internal/ has %d entries, and may have %d: put the new one under the folder for its subject", len(entries), limit)
	}
}

func TestNoPackageIsNamedAPI(t *testing.T) {
	for _, s := range sources(t) {
		if strings.HasSuffix(s.Name.Name, "api") {
			t.Errorf("%s: name package %s for what it holds", s.at(s.Name), s.Name)
		}
	}
}

// registrations are the calls of public registries that an init may make, as a
// user's would. No part of the engine is wired by them.
var registrations = []string{
	"checkpoint/blob calls checkpoint.Register",
	"ops/internal/sharing calls ops.RegisterGradient",
}

// Packages reach each other through Internal(seal.Key), which the compiler checks.
func TestNoPackageSetsAHookInAnother(t *testing.T) {
	for _, s := range sources(t) {
		imported := map[string]bool{}
		for _, spec := range s.Imports {
			dir, ours := folderOf(spec)
			switch {
			case !ours:
			case spec.Name != nil && (spec.Name.Name == "_" || spec.Name.Name == "."):
				t.Errorf("%s: %s is imported as %s", s.at(spec), dir, spec.Name)
			case spec.Name != nil:
				imported[spec.Name.Name] = true
			case dir == ".":
				imported[path.Base(module)] = true
			default:
				imported[path.Base(dir)] = true
			}
		}
		for _, target := range assignedIn(s.File) {
			if pkg, name := qualifier(target); imported[pkg] {
				t.Errorf("%s: sets %s.%s, a variable of another package", s.at(target), pkg, name)
			}
		}
		for _, call := range callsAtStart(s.File) {
			pkg, name := qualifier(call.Fun)
			if what := s.dir + " calls " + pkg + "." + name; imported[pkg] && !slices.Contains(registrations, what) {
				t.Errorf("%s: %s as the program starts", s.at(call), what)
			}
		}
	}
}

// assignedIn returns what file assigns to anywhere, since an init may do its work
// through other functions. It leaves out the fields of a local that hides a package.
func assignedIn(file *ast.File) (targets []ast.Expr) {
	for _, decl := range file.Decls {
		local := map[string]bool{}
		ast.Inspect(decl, func(n ast.Node) bool {
			switch n := n.(type) {
			case *ast.Field:
				for _, name := range n.Names {
					local[name.Name] = true
				}
			case *ast.ValueSpec:
				for _, name := range n.Names {
					local[name.Name] = true
				}
			case *ast.AssignStmt:
				for _, target := range n.Lhs {
					if name, ok := target.(*ast.Ident); ok {
						local[name.Name] = true
					} else if pkg, _ := qualifier(target); !local[pkg] {
						targets = append(targets, target)
					}
				}
			}
			return true
		})
	}
	return targets
}

// callsAtStart returns the calls in file's init functions and in the values of its
// blank variables, without those in function literals, which run later.
func callsAtStart(file *ast.File) (calls []*ast.CallExpr) {
	collect := func(n ast.Node) bool {
		if call, ok := n.(*ast.CallExpr); ok {
			calls = append(calls, call)
		}
		_, later := n.(*ast.FuncLit)
		return !later
	}
	for _, decl := range file.Decls {
		switch decl := decl.(type) {
		case *ast.FuncDecl:
			if decl.Recv == nil && decl.Name.Name == "init" {
				ast.Inspect(decl, collect)
			}
		case *ast.GenDecl:
			for _, spec := range decl.Specs {
				if value, ok := spec.(*ast.ValueSpec); ok && value.Names[0].Name == "_" && value.Type == nil {
					ast.Inspect(value, collect)
				}
			}
		}
	}
	return calls
}

// qualifier returns the a and b of an expression such as a.b, *a.b or a.b[i].c.
func qualifier(e ast.Expr) (a, b string) {
	switch e := ast.Unparen(e).(type) {
	case *ast.SelectorExpr:
		if x, ok := e.X.(*ast.Ident); ok {
			return x.Name, e.Sel.Name
		}
		return qualifier(e.X)
	case *ast.IndexExpr:
		return qualifier(e.X)
	case *ast.StarExpr:
		return qualifier(e.X)
	}
	return "", ""
}

var (
	importSection = regexp.MustCompile(`(?s)\n#+ Imports point one way\n(.*?)(\n#|$)`)
	numberedItem  = regexp.MustCompile(`(?m)^\d+\. .*$`)
)

// importOrder returns the folders that the architecture page lists, from the top.
func importOrder(t *testing.T) (folders []string) {
	section := importSection.FindStringSubmatch(read(t, filepath.Join(root, "docs", "architecture.md")))
	if section == nil {
		t.Fatal(`the architecture page has no section "Imports point one way"`)
	}
	for _, item := range numberedItem.FindAllString(section[1], -1) {
		for _, span := range code.FindAllString(item, -1) {
			folders = append(folders, path.Clean(strings.Trim(span, "`")))
		}
	}
	return folders
}

func TestImportsPointDownTheArchitecturePagesList(t *testing.T) {
	order := importOrder(t)
	// place is that of the closest listed folder at or above dir. The root has only its own package.
	place := func(dir string) int {
		for !slices.Contains(order, dir) && strings.Contains(dir, "/") {
			dir = path.Dir(dir)
		}
		return slices.Index(order, dir)
	}
	used := make([]bool, len(order))
	for _, s := range sources(t) {
		from := place(s.dir)
		if from < 0 {
			t.Errorf("the architecture page's list of imports lacks %s", s.dir)
			continue
		}
		used[from] = true
		for _, spec := range s.Imports {
			if dir, ours := folderOf(spec); ours && 0 <= place(dir) && place(dir) < from {
				t.Errorf("%s: %s imports %s, which the architecture page lists before it", s.at(spec), s.dir, dir)
			}
		}
	}
	for i, folder := range order {
		if !used[i] {
			t.Errorf("the architecture page lists %s, which has no package, or lists it twice", folder)
		}
	}
}
