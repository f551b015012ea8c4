package graph_test

import (
	"bytes"
	"errors"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/tensor"
)

// version1 was written by the first release. Every later one must open it, so
// the file never changes.
var version1 = must(os.ReadFile("testdata/version1.graph"))

// awkward holds names and texts that a format or a drawing might take for syntax.
var awkward = []string{"a b", `"`, `\`, `\N\l`, "x\ny\r", "(", "a:1", "# no", "end", "<b>&amp;</b>", `"]; n0 -> n0 [label="`, "é\u202e", "\xff\x00", "@", "..."}

// everyAttr has an attribute of each type, and two outputs.
var everyAttr = must(ops.Register(ops.Def{
	Name: "Every attr", Inputs: 1, Outputs: 2,
	Attrs: ops.NewAttrs("i", 0, "i64", int64(0), "u64", uint64(0), "f", 0.0, "b", false, "a text", "", "list", []int(nil),
		"type", tensor.DType(0), "tensor", tensor.Scalar(true)),
	Shape: func(c *ops.ShapeContext) error {
		c.SetOutput(0, c.Input(0))
		c.SetOutput(1, c.Input(0))
		return nil
	},
	Kernel: func(*ops.KernelContext) error { return errors.ErrUnsupported },
}))

func TestAFunctionSurvivesSavingAndLoading(t *testing.T) {
	f := enginetest.New(t)
	text := must(must(graph.Trace("square", specs(floats(2, unknown)), square)).MarshalText())
	loaded := must(graph.ParseFunction(text))
	equal(t, "name", loaded.Name(), "square")
	f.Reads(loaded.Call(f.S, enginetest.M(f.S))[0], enginetest.PrintedMM)
	equal(t, "saved again", string(must(loaded.MarshalText())), string(text))
}

func TestFormatVersion1StillOpens(t *testing.T) {
	f := enginetest.New(t)
	fn := must(graph.ParseFunction(version1))
	got := fn.Call(f.SP, enginetest.M(f.S), nums(f.SP, 1, 2))
	f.Reads(got[0], "float32[2 2] [[22.5 27] [46.5 63]]")
	f.Reads(got[1], "int32 -2")
	f.On(got[1], "CPU:2")
	f.Fails(fn.Call(f.SP, enginetest.M(f.S), num(f.S, float32(math.NaN())))[0], troupe.ErrInvalidArgument, `the \"scale\"`)
}

// The nodes that a tape leaves are stored too. The file has the gradients of
// w·x·(replica+1), where w is shared.
func TestATapesNodesInFormatVersion1StillOpen(t *testing.T) {
	f := enginetest.New(t)
	fn := must(graph.ParseFunction(must(os.ReadFile("testdata/version1-tape.graph"))))
	got := fn.Call(f.SP, num(f.SP, float32(2)), nums(f.SP, 3, 5))
	f.Reads(got[0], "float32 13")
	f.Reads(ops.AllGather(f.SP, ops.Reshape(f.SP, got[1], 1)), "float32[2] [2 4]")
}

func TestEveryNameAndAttributeSurvives(t *testing.T) {
	g := new(graph.Graph)
	x := g.Param("x", anyRank)
	odd := must(tensor.New([]float32{math.Float32frombits(0x7fc12345), float32(math.Copysign(0, -1))}, 2, 1))
	for i, name := range awkward {
		attrs := ops.NewAttrs("i", math.MinInt, "i64", int64(-i), "u64", uint64(math.MaxUint64), "b", true, "a text", name, "list", []int{-1, i},
			"f", []float64{0.1, math.Inf(-1), 5e-324, math.Copysign(0, -1), 1e21}[i%5],
			"tensor", []*tensor.Tensor{odd, must(tensor.Zeros(tensor.BFloat16, 0, 3)), tensor.Scalar(true)}[i%3])
		x = ops.Apply(ops.On(g.Named(name), name), everyAttr, attrs, x)[i%2]
	}
	text := must(g.MarshalText())
	loaded := must(graph.ParseGraph(text))
	equal(t, "saved again", string(must(loaded.MarshalText())), string(text))
	for i, n := range loaded.Nodes()[1:] {
		original := g.Nodes()[i+1].Attrs()
		equal(t, "name and device", [2]string{n.Name(), n.Device()}, [2]string{awkward[i], awkward[i]})
		equal(t, "attributes", n.Attrs().String(), original.String())
		equal(t, "the same bits", tensor.Equal(ops.Attr[*tensor.Tensor](n.Attrs(), "tensor"), ops.Attr[*tensor.Tensor](original, "tensor")), true)
	}
	enginetest.New(t).Is(errOf(graph.ParseFunction(text)), troupe.ErrInvalidArgument, "no function")
}

func TestWhatCannotBeSavedSaysWhy(t *testing.T) {
	f := enginetest.New(t)
	for want, op := range map[string]func(d ops.Dispatcher, x ops.Handle) ops.Handle{
		"captured":        func(d ops.Dispatcher, x ops.Handle) ops.Handle { return ops.Add(d, x, num(f.S, 1)) },
		"not registered":  func(d ops.Dispatcher, x ops.Handle) ops.Handle { return enginetest.Through(d, x, nil) },
		"custom gradient": func(d ops.Dispatcher, x ops.Handle) ops.Handle { return ops.CustomGradient(d, "rule", nil, x, x) },
	} {
		fn := trace(t, specs(scalar), func(d ops.Dispatcher, in handles) handles { return handles{op(d, in[0])} })
		f.Is(errOf(fn.MarshalText()), troupe.ErrFailedPrecondition, want)
	}
}

func TestTextThatAnEditorHasSavedStillOpens(t *testing.T) {
	text := string(version1)
	for _, edited := range []string{
		"\ufeff" + text, strings.ReplaceAll(text, "\n", "\r\n"), strings.ReplaceAll(text, "\n", "\r"), strings.TrimSpace(text),
		"# a title\n\n" + strings.ReplaceAll(text, "\n", " \t# a note\n\n  "), strings.ReplaceAll(text, " = ", "\u00a0=\t"),
	} {
		fn, err := graph.ParseFunction([]byte(edited))
		if err != nil || !bytes.Equal(must(fn.MarshalText()), must(must(graph.ParseFunction(version1)).MarshalText())) {
			t.Errorf("%q reads differently: %v", edited, err)
		}
	}
}

func TestNoDamageGoesUnnoticed(t *testing.T) {
	want := must(must(graph.ParseFunction(version1)).MarshalText())
	try := func(text []byte) {
		if fn, err := graph.ParseFunction(text); err == nil && !bytes.Equal(must(fn.MarshalText()), want) {
			t.Errorf("this reads as another function:\n%s", text)
		} else if err != nil && !errors.Is(err, troupe.ErrInvalidArgument) && !errors.Is(err, troupe.ErrNotFound) {
			t.Errorf("the error %q is of no fitting kind", err)
		}
	}
	for i := range version1 {
		try(version1[:i])
		try(append(bytes.Clone(version1[:i]), version1[i+1:]...))
		flipped := bytes.Clone(version1)
		flipped[i] ^= 1 << (i % 8)
		try(flipped)
	}
}

func TestBadTextIsAClearError(t *testing.T) {
	f := enginetest.New(t)
	for lines, want := range map[string]string{
		"node a = Neg(b)\nnode b = Neg(a)":  "cycle",
		"node a = Neg(a)":                   "cycle",
		"node a = Neg(x:1)":                 "no output 1",
		"node x = Neg(x)":                   "taken",
		"node a = Neg(x x)":                 "takes 1 inputs",
		"node a = Neg(x":                    "the line ends",
		"node a = Neg(x) axis=1":            `no attribute "axis"`,
		"node a = Sum(x) axes=[one]":        `an integer, not "one"`,
		"node a = Sum(x) axes=[] axes=[]":   "twice",
		"node a = Sum(x) axes=[3]":          "no axis 3",
		"node a = Neg(x) @ a b":             "the end of the line",
		"node a = Unpack(x) count=99999999": "components",
		`node a = Const() value=float32[4294967296 4294967296] "00"`: "4294967296",
		`node a = Const() value=float32[?] ""`:                       "cannot be",
		`node a = Const() value=bool[] "02"`:                         "a bool is 0 or 1",
		`param "y float32`:                                           "not closed",
		"param y float32[-1]":                                        "a length",
		"param y float32[... 2]":                                     `"]"`,
		"param y float":                                              "an element type",
		"param y; float32":                                           "unexpected character",
		"function f() returns (x)":                                   "listed 0 times",
		"edge x x":                                                   `not "edge"`,
	} {
		f.Is(errOf(graph.ParseGraph([]byte("troupe graph 1\nparam x float32[2]\n"+lines+"\nend unchecked"))), troupe.ErrInvalidArgument, "line 3", want)
	}
	for text, want := range map[string]string{
		"": "not a graph", "{}": "not a graph", "\xff\xfet\x00": "UTF-16", "troupe graph 2\n": "version 2",
		"troupe graph 1\n": "cut short", "troupe graph 1\nend 00000000": "damaged", string(version1) + string(version1): "follows",
	} {
		f.Is(errOf(graph.ParseGraph([]byte(text))), troupe.ErrInvalidArgument, want)
	}
	f.Is(errOf(graph.ParseGraph([]byte("troupe graph 1\nnode a = Mystery()\nend unchecked"))), troupe.ErrNotFound, "line 2", `"Mystery"`)
}

func FuzzParse(f *testing.F) {
	unchecked := func(text []byte) []byte {
		return append(text[:bytes.LastIndex(text, []byte("end "))], "end unchecked"...)
	}
	f.Add(unchecked(bytes.Clone(version1)))
	for seed := range uint64(8) {
		p := recipe{seed: seed, rows: 2, columns: 3, steps: 4, dtype: tensor.Float32}
		fn := trace(f, specs(floats(2, 3), floats(3), floats(unknown, 1), scalar), gradientOf(1, p.body))
		f.Add(unchecked(must(fn.MarshalText())))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		_, _ = graph.ParseFunction(text) // must return
		g, err := graph.ParseGraph(text)
		if err != nil {
			return
		}
		saved := must(g.MarshalText())
		again, err := graph.ParseGraph(saved)
		if err != nil || !bytes.Equal(must(again.MarshalText()), saved) || again.Graphviz() != g.Graphviz() {
			t.Fatalf("what was saved does not read back (%v):\n%s", err, saved)
		}
	})
}
