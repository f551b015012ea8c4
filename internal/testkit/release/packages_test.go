package release

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestImportsLinkOnlyTheClientsAskedFor(t *testing.T) {
	testenv.Slow(t)
	grpc, etcd := "google.golang.org/grpc", "go.etcd.io/"
	clouds := []string{"gocloud.dev", "cloud.google.com/", "google.golang.org/api", "github.com/aws/", "github.com/Azure/"}
	for _, c := range []struct{ imports, banned []string }{
		{[]string{".", "./actors", "./collectives", "./checkpoint", "./ops/..."}, append([]string{grpc, etcd}, clouds...)},
		{[]string{"./cluster"}, append([]string{etcd}, clouds...)},
	} {
		dependOn(t, c.imports...)
		linked := list(t, append([]string{"-deps"}, c.imports...)...)
		if !slices.Contains(linked, module+"/actors/mailbox") {
			t.Fatalf("the list of what %v link is incomplete: %v", c.imports, linked)
		}
		for _, path := range linked {
			if slices.ContainsFunc(c.banned, func(prefix string) bool { return strings.HasPrefix(path, prefix) }) {
				t.Errorf("a program that imports %v links %s", c.imports, path)
			}
		}
	}
}

func TestPublicPackagesHaveADocAndAnExample(t *testing.T) {
	for _, line := range list(t, "-f", `{{if ne .Name "main"}}{{.ImportPath}} {{.Dir}}{{end}}`, "./...") {
		path, dir, _ := strings.Cut(line, " ")
		if strings.Contains(path+"/", "/internal/") {
			continue
		}
		if !strings.HasPrefix(read(t, filepath.Join(dir, "doc.go")), "// Package ") {
			t.Errorf("%s: doc.go does not open with the package's comment", path)
		}
		if path == module+"/actors/mailbox" {
			continue // programs have no call to make on it
		}
		tests, _ := filepath.Glob(filepath.Join(dir, "*_test.go"))
		if !slices.ContainsFunc(tests, func(file string) bool { return strings.Contains(read(t, file), "\nfunc Example") }) {
			t.Errorf("%s has no Example", path)
		}
	}
}
