package graph

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/internal/sharing"
	"github.com/troupe-engine/troupe/tensor"
)

// ParseGraph reads what [Graph.MarshalText] wrote, or the nodes of a function.
// Damaged text, a cycle and ops that do not fit their inputs are invalid
// arguments, and an op that is not registered is not found. Errors give the line.
func ParseGraph(text []byte) (*Graph, error) {
	p, err := parse(text)
	if err != nil {
		return nil, err
	}
	return p.graph, nil
}

// ParseFunction reads what [Function.MarshalText] wrote, as [ParseGraph] does.
func ParseFunction(text []byte, opts ...Option) (*Function, error) {
	p, err := parse(text)
	switch {
	case err != nil:
		return nil, err
	case !p.isFunction:
		return nil, errs.Invalid("the text holds a graph, and no function: use ParseGraph")
	}
	return p.graph.seal(p.name, p.params, p.results, nil, opts)
}

type parser struct {
	*scanner
	graph *Graph
	ended bool

	isFunction      bool
	name            string
	params, results []ops.Handle
}

func parse(text []byte) (*parser, error) {
	if bytes.HasPrefix(text, []byte{0xff, 0xfe}) || bytes.HasPrefix(text, []byte{0xfe, 0xff}) {
		return nil, errs.Invalid("the graph is in UTF-16: save it as UTF-8")
	}
	p := &parser{scanner: newScanner(text), graph: new(Graph)}
	if !p.nextLine() || p.word("")+" "+p.word("") != formatName {
		return nil, errs.Invalid("the text is not a graph: it does not begin with %q and a version", formatName)
	}
	if version := p.integer(); version != formatVersion {
		p.fail("the format has version %d, and this release reads version %d", version, formatVersion)
	}
	for p.endLine(); p.nextLine(); p.endLine() {
		p.statement()
	}
	if !p.ended {
		p.fail("the text is cut short: it has no \"end\" line")
	}
	if p.err != nil {
		return nil, fmt.Errorf("line %d of the graph: %w", p.line, p.err)
	}
	return p, nil
}

func (p *parser) endLine() {
	if p.more() {
		p.miss("the end of the line")
	}
}

func (p *parser) statement() {
	switch keyword := p.word("a statement"); {
	case p.ended:
		p.fail("%.40q follows the \"end\" line", keyword)
	case keyword == "end":
		p.end()
	case p.isFunction:
		p.fail("only \"end\" may follow the function, not %.40q", keyword)
	case keyword == "param":
		if name, spec := p.newName(), p.spec(); p.err == nil {
			p.check(errorIn(p.graph.Param(name, spec)))
		}
	case keyword == "node":
		p.node()
	case keyword == "function":
		p.function()
	default:
		p.fail("expected param, node, function or end, not %.40q", keyword)
	}
}

func (p *parser) end() {
	p.ended = true
	if sum := p.word("a checksum"); sum != "unchecked" && !strings.EqualFold(sum, fmt.Sprintf("%08x", p.before)) {
		p.fail("the checksum %.40q does not match, so the text is damaged; after an edit by hand, write \"end unchecked\"", sum)
	}
}

func (p *parser) newName() string {
	name := p.word("a name")
	if name == "" || p.graph.byName[name] != nil {
		p.fail("the name %.80q is empty, or is taken by an earlier node", name)
	}
	return name
}

func (p *parser) node() {
	name := p.newName()
	p.expect("=")
	op, err := sharing.Lookup(p.word("an op"))
	p.check(err)
	call := ops.Call{Op: op, Inputs: p.values()}
	var pairs []any
	for p.more() {
		if p.take("@") {
			call.Device = p.word("a device")
			break
		}
		attr := p.word("an attribute")
		p.expect("=")
		pairs = append(pairs, attr, p.attr(op, attr))
	}
	if call.Attrs = ops.NewAttrs(pairs...); p.err == nil {
		p.check(errorIn(sited{p.graph, name, nil}.Dispatch(call)[0]))
	}
}

func (p *parser) function() {
	p.isFunction, p.name, p.params = true, p.word("a name"), p.values()
	if p.word(`"returns"`) != "returns" {
		p.fail(`expected "returns" after the parameters`)
	}
	p.results = p.values()
	listed := map[*Node]int{}
	for _, h := range p.params {
		listed[NodeOf(h)]++
	}
	for _, n := range p.graph.nodes {
		if times := listed[n]; n.isParam() && times != 1 || !n.isParam() && times != 0 {
			p.fail("a function lists each parameter once and no other node, but %.80q is listed %d times", n.name, times)
		}
	}
}

func (p *parser) values() (handles []ops.Handle) {
	p.list("(", ")", func() {
		name := p.word(`a node or ")"`)
		v := value{node: p.graph.byName[name]}
		if p.take(":") {
			v.output = p.integer()
		}
		switch {
		case v.node == nil:
			p.fail("no node above is named %.80q: a node comes after its inputs, so a graph can have no cycle", name)
		case v.output < 0 || v.output >= len(v.node.outputs):
			p.fail("node %.80q has no output %d", name, v.output)
		default:
			handles = append(handles, v.handle())
		}
	})
	return handles
}

// attr reads a value of the type that op's default has.
func (p *parser) attr(op *ops.Op, name string) any {
	var model any
	for known, v := range op.Def().Attrs.All() {
		if known == name {
			model = v
		}
	}
	switch model.(type) {
	case int:
		return p.integer()
	case int64:
		return parsed(p.scanner, "an integer", func(s string) (int64, error) { return strconv.ParseInt(s, 10, 64) })
	case uint64:
		return parsed(p.scanner, "an unsigned integer", func(s string) (uint64, error) { return strconv.ParseUint(s, 10, 64) })
	case float64:
		return parsed(p.scanner, "a number", func(s string) (float64, error) { return strconv.ParseFloat(s, 64) })
	case bool:
		return parsed(p.scanner, "true or false", strconv.ParseBool)
	case string:
		return p.word("a text")
	case tensor.DType:
		return p.dtype()
	case []int:
		var list []int
		p.list("[", "]", func() { list = append(list, p.integer()) })
		return list
	case *tensor.Tensor:
		return p.tensor()
	}
	p.fail("op %q has no attribute %.80q", op.Name(), name)
	return nil
}

func (p *parser) integer() int { return parsed(p.scanner, "an integer", strconv.Atoi) }

func (p *parser) dtype() tensor.DType {
	return parsed(p.scanner, "an element type", func(name string) (tensor.DType, error) {
		for t := elem.Type(0); t == 0 || t.Valid(); t++ { // a user's op may have the zero type as a default
			if t.String() == name {
				return tensor.DType(t), nil
			}
		}
		return 0, strconv.ErrSyntax
	})
}

// spec reads what Spec.String prints.
func (p *parser) spec() ops.Spec {
	spec := ops.Spec{DType: p.dtype()}
	if !p.more() || !p.tokens[0].mark {
		return spec
	}
	p.list("[", "]", func() {
		spec.Shape = append(spec.Shape, parsed(p.scanner, "a length", func(word string) (int, error) {
			if spec.UnknownRank = word == "..." && spec.Shape == nil; word == "?" || spec.UnknownRank {
				return tensor.Unknown, nil
			}
			n, err := strconv.ParseUint(word, 10, strconv.IntSize-1)
			return int(n), err
		}))
		if spec.UnknownRank && !slices.Equal(p.tokens[:min(1, len(p.tokens))], []token{{"]", true}}) {
			p.miss(`"]"`)
		}
	})
	if spec.UnknownRank {
		spec.Shape = nil
	}
	return spec
}

func (p *parser) tensor() *tensor.Tensor {
	spec := p.spec()
	data := parsed(p.scanner, "bytes in hexadecimal", hex.DecodeString)
	if !spec.Known() {
		p.fail("a tensor cannot be a %v", spec)
	}
	t, err := tensor.FromBytes(spec.DType, data, spec.Shape...)
	if err != nil {
		p.fail("%v", err)
	}
	return t
}
