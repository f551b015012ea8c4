// Typecheck reports the type errors that the module in a directory, with its
// tests, has on other platforms. It reads the dependencies' source, which is
// several times quicker than go vet or go build, since those compile them.
package main

import (
	"log"
	"os"
	"strings"

	"golang.org/x/tools/go/packages"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 3 {
		log.Fatal("usage: typecheck DIRECTORY OS/ARCH...")
	}
	for _, platform := range os.Args[2:] {
		goos, goarch, _ := strings.Cut(platform, "/")
		loaded, err := packages.Load(&packages.Config{
			Mode:  packages.NeedName | packages.NeedImports | packages.NeedDeps | packages.NeedTypes | packages.NeedTypesSizes,
			Dir:   os.Args[1],
			Env:   append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch),
			Tests: true,
		}, "./...")
		if err != nil {
			log.Fatalf("%s: %v", platform, err)
		}
		if packages.PrintErrors(loaded) > 0 {
			log.Fatalf("the code does not build for %s", platform)
		}
	}
}
