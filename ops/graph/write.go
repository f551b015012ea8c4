package graph

import (
	"encoding/hex"
	"fmt"
	"strconv"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/internal/sharing"
	"github.com/troupe-engine/troupe/tensor"
)

// The first line of the text form is these two words and the version.
const (
	formatName    = "troupe graph"
	formatVersion = 1
)

// MarshalText returns the text form that [ParseGraph] reads. A graph that has
// captured a handle, or has an op that is not registered, has none: that is a
// failed precondition.
func (g *Graph) MarshalText() ([]byte, error) {
	if g == nil {
		return nil, errNilGraph
	}
	g.mu.Lock() // for the names
	defer g.mu.Unlock()
	text, err := appendNodes(header(), g.nodes)
	if err != nil {
		return nil, err
	}
	return appendEnd(text), nil
}

// MarshalText returns the text form that [ParseFunction] reads, as
// [Graph.MarshalText] does. It holds f as it was traced, without its options.
func (f *Function) MarshalText() ([]byte, error) {
	if f.orZero().op == nil {
		return nil, errNoFunction
	}
	text, err := appendNodes(header(), f.nodes)
	if err != nil {
		return nil, fmt.Errorf("function %q: %w", f.name, err)
	}
	text = appendValues(appendWord(append(text, "function "...), f.name), f.params)
	return appendEnd(append(appendValues(append(text, " returns "...), f.results), '\n')), nil
}

func header() []byte { return fmt.Appendf(nil, "%s %d\n", formatName, formatVersion) }

// appendEnd reads text back, so that writer and reader agree on its checksum.
func appendEnd(text []byte) []byte {
	s := newScanner(text)
	for s.nextLine() {
	}
	return fmt.Appendf(text, "end %08x\n", s.sum)
}

func appendNodes(text []byte, nodes []*Node) ([]byte, error) {
	for _, n := range nodes {
		if n.captured != (ops.Handle{}) {
			return nil, errs.New(errs.FailedPrecondition, "node %q is a captured handle, which cannot be saved: pass it as a parameter", n.name)
		}
		if n.isParam() {
			text = fmt.Appendf(appendWord(append(text, "param "...), n.name), " %v\n", n.outputs[0])
			continue
		}
		if registered, _ := sharing.Lookup(n.op.Name()); registered != n.op {
			return nil, errs.New(errs.FailedPrecondition, "node %q cannot be saved: its op %q is not registered, or has a custom gradient", n.name, n.op.Name())
		}
		text = appendWord(append(text, "node "...), n.name)
		text = appendValues(appendWord(append(text, " = "...), n.op.Name()), n.inputs)
		for name, v := range n.attrs.All() {
			if v != "" || !hasLateAttr(n, name) {
				text = appendAttr(text, name, v)
			}
		}
		if n.device != "" {
			text = appendWord(append(text, " @ "...), n.device)
		}
		text = append(text, '\n')
	}
	return text, nil
}

// hasLateAttr reports whether an attribute of n's op came after the first release.
// Left out when empty, it leaves the text of a graph that does not use it as it was.
func hasLateAttr(n *Node, name string) bool {
	kind := n.traits().Kind
	return name == opcore.KeyAttr && (kind == opcore.Collective || n.isMark()) || name == opcore.NameAttr && kind == opcore.CreateVariable
}

// appendWord quotes a name or a text, unless it reads back as it stands.
func appendWord(text []byte, word string) []byte {
	if word == "" || bareLength(word) < len(word) {
		return strconv.AppendQuote(text, word)
	}
	return append(text, word...)
}

func appendValues(text []byte, values []value) []byte {
	text = append(text, '(')
	for i, v := range values {
		if i > 0 {
			text = append(text, ' ')
		}
		if text = appendWord(text, v.node.name); v.output > 0 {
			text = strconv.AppendInt(append(text, ':'), int64(v.output), 10)
		}
	}
	return append(text, ')')
}

func appendAttr(text []byte, name string, v any) []byte {
	text = append(appendWord(append(text, ' '), name), '=')
	switch v := v.(type) {
	case string:
		return strconv.AppendQuote(text, v)
	case tensor.DType:
		return appendWord(text, v.String())
	case *tensor.Tensor: // as bytes, so that every bit survives
		text = fmt.Appendf(text, `%v "`, ops.SpecOf(v))
		return append(hex.AppendEncode(text, v.AppendBytes(nil)), '"')
	}
	return fmt.Append(text, v)
}
