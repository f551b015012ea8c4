package graph

import (
	"fmt"
	"strconv"
	"strings"
)

// maxLabelLine is how many characters of a name a drawing shows.
const maxLabelLine = 200

// Graphviz returns g in the DOT language: a box for each op, an ellipse for
// each parameter, and on each edge the type and shape that flow along it.
func (g *Graph) Graphviz() string {
	nodes, _ := g.snapshot()
	return graphviz("", nodes, nil)
}

// Graphviz is [Graph.Graphviz], with the function's name and its results.
func (f *Function) Graphviz() string {
	f = f.orZero()
	return graphviz(f.name, f.nodes, f.results)
}

// graphviz numbers the vertices, so that users' text appears only in labels.
func graphviz(title string, nodes []*Node, results []value) string {
	var b strings.Builder
	edge := func(from value, to string) {
		fmt.Fprintf(&b, "\tn%d -> %s [label=%s];\n", from.node.first, to, label(from.spec().String()))
	}
	fmt.Fprintf(&b, "digraph {\n\tlabel=%s;\n", label(title))
	for _, n := range nodes {
		id, shape := "n"+strconv.Itoa(n.first), "box"
		if n.isParam() {
			shape = "ellipse"
		}
		fmt.Fprintf(&b, "\t%s [shape=%s label=%s];\n", id, shape, label(n.Name(), n.op.Name(), n.device))
		for _, in := range n.inputs {
			edge(in, id)
		}
	}
	for i, v := range results {
		fmt.Fprintf(&b, "\tr%d [shape=plain label=\"result %d\"];\n", i, i)
		edge(v, "r"+strconv.Itoa(i))
	}
	return b.String() + "}\n"
}

// Graphviz gives a meaning to backslashes and to HTML entities in any label.
var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `&`, `&amp;`)

// label shows each line that is not empty as it is, and what cannot be printed
// as Go would escape it.
func label(lines ...string) string {
	var shown []string
	for _, line := range lines {
		if line == "" {
			continue
		}
		var b strings.Builder
		for _, r := range fmt.Sprintf("%.*s", maxLabelLine, line) {
			if strconv.IsPrint(r) {
				b.WriteRune(r)
			} else {
				b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
			}
		}
		shown = append(shown, labelEscapes.Replace(b.String()))
	}
	return `"` + strings.Join(shown, `\n`) + `"`
}
