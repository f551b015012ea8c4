package release

import (
	"go/ast"
	"slices"
	"strings"
	"testing"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

// standardMethods mean the same on every type.
var standardMethods = []string{"Error", "String", "Unwrap"}

// It checks packages, their functions, types, constants and variables, and the
// methods of exported types and interfaces. A comment on a parenthesised group,
// or at the end of a name's line, will do.
func TestInternalPackagesDocumentTheirExportedNames(t *testing.T) {
	testenv.Slow(t)
	described := map[string]bool{}
	for _, s := range sources(t) {
		if !strings.Contains("/"+s.dir+"/", "/internal/") || s.Name.Name == "main" || ast.IsGenerated(s.File) {
			continue
		}
		described[s.dir] = described[s.dir] || s.Doc.Text() != ""
		for _, name := range undocumented(s.File) {
			t.Errorf("%s: %s has no doc comment", s.at(name), name)
		}
	}
	for dir, ok := range described {
		if !ok {
			t.Errorf("%s has no package comment", dir)
		}
	}
	if len(described) == 0 {
		t.Error("found no internal package")
	}
}

// undocumented returns the exported names in file that have no comment.
func undocumented(file *ast.File) (names []*ast.Ident) {
	check := func(name *ast.Ident, comments ...*ast.CommentGroup) {
		if name.IsExported() && !slices.ContainsFunc(comments, func(c *ast.CommentGroup) bool { return c.Text() != "" }) {
			names = append(names, name)
		}
	}
	ast.Inspect(file, func(n ast.Node) bool {
		switch decl := n.(type) {
		case *ast.FuncDecl:
			if decl.Recv == nil || isExportedType(decl.Recv.List[0].Type) && !slices.Contains(standardMethods, decl.Name.Name) {
				check(decl.Name, decl.Doc)
			}
		case *ast.GenDecl:
			for _, spec := range decl.Specs {
				switch spec := spec.(type) {
				case *ast.ValueSpec:
					for _, name := range spec.Names {
						check(name, decl.Doc, spec.Doc, spec.Comment)
					}
				case *ast.TypeSpec:
					check(spec.Name, decl.Doc, spec.Doc, spec.Comment)
					if i, ok := spec.Type.(*ast.InterfaceType); ok && spec.Name.IsExported() {
						for _, method := range i.Methods.List {
							for _, name := range method.Names {
								check(name, method.Doc, method.Comment)
							}
						}
					}
				}
			}
		}
		return n == file
	})
	return names
}

// isExportedType takes a receiver's type, such as T, *T or *T[E].
func isExportedType(e ast.Expr) bool {
	switch e := e.(type) {
	case *ast.StarExpr:
		return isExportedType(e.X)
	case *ast.IndexExpr:
		return isExportedType(e.X)
	case *ast.IndexListExpr:
		return isExportedType(e.X)
	}
	return e.(*ast.Ident).IsExported()
}
