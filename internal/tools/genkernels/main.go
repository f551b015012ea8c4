// Genkernels writes the amd64 assembly of internal/numeric/kernels into a directory.
// Run it with `go generate ./internal/numeric/kernels` from the repository's root.
//
// Operands are in Go's order: the destination is last, and the sources are the
// reverse of Intel's, so VSUBPS(b, a, d) sets d = a - b.
package main

import (
	"go/token"
	"go/types"
	"log"
	"os"
	"path/filepath"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
	"github.com/mmcloughlin/avo/reg"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: genkernels DIRECTORY")
	}
	for name, generate := range map[string]func(*gen){
		"fold": (*gen).folds,
	} {
		if err := write(filepath.Join(os.Args[1], name+"_gen_amd64"), generate); err != nil {
			log.Fatalf("genkernels: %s: %v", name, err)
		}
	}
}

// A gen collects the functions of one assembly file.
type gen struct {
	*build.Context
	pkg    *types.Package
	splats map[uint32]operand.Mem
}

// write generates base.s, and its declarations in base.go.
func write(base string, generate func(*gen)) error {
	g := &gen{Context: build.NewContext(), pkg: standIn("pass"), splats: map[uint32]operand.Mem{}}
	g.ConstraintExpr("!noasm")
	generate(g)
	file, err := g.Result()
	if err != nil {
		return err
	}
	file.Includes = append(file.Includes, "go_asm.h")
	if err := pass.Compile.Execute(file); err != nil {
		return err
	}
	config := printer.Config{Name: "internal/tools/genkernels", Pkg: g.pkg.Name()}
	for suffix, p := range map[string]printer.Printer{".s": printer.NewGoAsm(config), ".go": printer.NewStubs(config)} {
		text, err := p.Print(file)
		if err != nil {
			return err
		}
		if err := os.WriteFile(base+suffix, text, 0o666); err != nil {
			return err
		}
	}
	return nil
}

// standIn declares the structs that signatures point to. Loading the real
// package instead would need the files that are about to be written.
func standIn(structs ...string) *types.Package {
	pkg := types.NewPackage("kernels", "kernels")
	for _, name := range structs {
		typeName := types.NewTypeName(token.NoPos, pkg, name, nil)
		types.NewNamed(typeName, types.NewStruct(nil, nil), nil)
		pkg.Scope().Insert(typeName)
	}
	return pkg
}

// begin starts a function.
func (g *gen) begin(name, signature string) {
	g.Function(name)
	g.Attributes(attr.NOSPLIT)
	g.Pragma("noescape")
	parsed, err := gotypes.ParseSignatureInPackage(g.pkg, signature)
	if err != nil {
		log.Fatalf("genkernels: %s: %v", name, err)
	}
	g.Signature(parsed)
}

// end returns, leaving the vector registers as Go's SSE code needs them.
func (g *gen) end() {
	g.VZEROUPPER()
	g.RET()
}

// copyOf loads a 64-bit operand into a new register.
func (g *gen) copyOf(src operand.Op) reg.GPVirtual {
	r := g.GP64()
	g.MOVQ(src, r)
	return r
}

// field addresses a struct's field by its name in go_asm.h, such as pass_size,
// so that the compiler supplies the offset.
func field(pointer reg.Register, name string) operand.Mem {
	return operand.Mem{Symbol: operand.Symbol{Name: name}, Base: pointer}
}

func at(base reg.Register) operand.Mem { return operand.Mem{Base: base} }

func indexed(base, index reg.Register, scale int) operand.Mem {
	return operand.Mem{Base: base, Index: index, Scale: uint8(scale)}
}

func to(label string) operand.LabelRef { return operand.LabelRef(label) }

func imm(n int) operand.Op { return operand.Imm(uint64(n)) }
