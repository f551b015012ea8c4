package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// A program declares a flag on package flag, or on a set that it calls flags, and a route on any mux.
var declaration = regexp.MustCompile(`^(?:flags?\.(Bool|Duration|Float64|Int|Int64|Uint|Uint64|String|Text|Func|BoolFunc)?(?:Var)?|.+\.(Handle)(?:Func)?)$`)

// programFacts lists the flags and HTTP routes that a source file declares.
func programFacts(file string) (facts []string, err error) {
	syntax, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	program := filepath.Base(filepath.Dir(file))
	for node := range ast.Preorder(syntax) {
		callee, name := callAndName(node)
		switch match := declaration.FindStringSubmatch(callee); {
		case name == "", name == "/": // the root only catches what no route does
		case callee == "flag.NewFlagSet":
			program = name
		case match != nil && match[2] != "":
			facts = append(facts, "route "+program+" "+name)
		case match != nil:
			facts = append(facts, strings.TrimSpace("flag "+program+" -"+name+" "+strings.ToLower(match[1])))
		}
	}
	return facts, nil
}

// callAndName returns x.F and the first string literal of a call x.F(...).
func callAndName(node ast.Node) (callee, name string) {
	call, ok := node.(*ast.CallExpr)
	if !ok {
		return "", ""
	}
	for _, arg := range call.Args {
		if literal, ok := arg.(*ast.BasicLit); ok && literal.Kind == token.STRING {
			name, _ = strconv.Unquote(literal.Value)
			return types.ExprString(call.Fun), name
		}
	}
	return "", ""
}
