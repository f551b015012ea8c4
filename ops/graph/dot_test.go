package graph_test

import (
	"encoding/xml"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/graph"
)

func TestADrawingEscapesNames(t *testing.T) {
	g := new(graph.Graph)
	ops.Neg(ops.On(g.Named("\\N\"&lt;\n"), "CPU:1"), g.Param("x", floats(2, unknown)))
	equal(t, "drawing", g.Graphviz(), `digraph {
	label="";
	n0 [shape=ellipse label="x"];
	n1 [shape=box label="\\N\"&amp;lt;\\n\nNeg\nCPU:1"];
	n0 -> n1 [label="float32[2 ?]"];
}
`)
}

func TestGraphvizShowsNamesAsText(t *testing.T) {
	if _, err := exec.LookPath("dot"); err != nil {
		testenv.Missing(t, "Graphviz's dot")
	}
	fn := must(graph.Trace(awkward[1], specs(scalar), func(d ops.Dispatcher, in handles) handles {
		for _, name := range awkward {
			in[0] = ops.Neg(d.(*graph.Graph).Named(name), in[0])
		}
		return in
	}))
	dot := exec.CommandContext(t.Context(), "dot", "-Tsvg")
	dot.Stdin = strings.NewReader(fn.Graphviz())
	var svg struct {
		Shapes []struct {
			Class string   `xml:"class,attr"`
			Texts []string `xml:"text"`
		} `xml:"g>g"`
	}
	if err := xml.Unmarshal(must(dot.Output()), &svg); err != nil {
		t.Fatal(err)
	}
	var shown []string
	for _, shape := range svg.Shapes {
		if shape.Class == "node" {
			shown = append(shown, shape.Texts[0])
		}
	}
	equal(t, "nodes and edges", len(svg.Shapes), 2*len(awkward)+3)
	unprintable := strings.NewReplacer("\n", `\n`, "\r", `\r`, "\u202e", `\u202e`, "\xff", "\ufffd", "\x00", `\x00`)
	for _, name := range awkward {
		if !slices.Contains(shown, unprintable.Replace(name)) {
			t.Errorf("%q is not among %q", name, shown)
		}
	}
}
