package opcore

// Kind tells which ops mean more than a kernel run on every replica. The order of
// the kinds means nothing. A new one needs a row in the table below.
type Kind uint8

// The kinds of op.
const (
	Compute Kind = iota
	Const
	Copy
	Export // brings a value to the host as one tensor
	Fetch  // brings each component of a value to the host
	Join   // runs its kernel once, on all the components of its input
	Pack
	Unpack
	After
	Collective
	Function // a stream issues its parts
	Program  // one part of a function, which a device runs as a whole
	PackVariables
	CreateVariable
	ReadVariable
	AssignVariable
	UpdateVariable // needs a value to start from
	DestroyVariable
	AssignAll // takes variables, and then a value for each

	kindCount
)

// A kindRow says what the engine may assume of every op of one kind.
type kindRow struct {
	name      string
	variables variableInputs
	writes    bool // it changes its variables
	gives     bool // its output is a variable
}

// variableInputs says which of an op's inputs are variables. They come first.
type variableInputs uint8

const (
	noInput variableInputs = iota
	firstInput
	firstHalf
	everyInput
)

var kinds = [kindCount]kindRow{
	Compute:         {name: "Compute"},
	Const:           {name: "Const"},
	Copy:            {name: "Copy"},
	Export:          {name: "Export"},
	Fetch:           {name: "Fetch"},
	Join:            {name: "Join"},
	Pack:            {name: "Pack"},
	Unpack:          {name: "Unpack"},
	After:           {name: "After"},
	Collective:      {name: "Collective"},
	Function:        {name: "Function"},
	Program:         {name: "Program"},
	PackVariables:   {name: "PackVariables", variables: everyInput, gives: true},
	CreateVariable:  {name: "CreateVariable", gives: true},
	ReadVariable:    {name: "ReadVariable", variables: firstInput},
	AssignVariable:  {name: "AssignVariable", variables: firstInput, writes: true},
	UpdateVariable:  {name: "UpdateVariable", variables: firstInput, writes: true},
	DestroyVariable: {name: "DestroyVariable", variables: firstInput, writes: true},
	AssignAll:       {name: "AssignAll", variables: firstHalf, writes: true},
}

// String returns the kind's name.
func (k Kind) String() string { return kinds[k].name }

// UsesVariable reports whether the op works on one variable, which is its first input.
func (k Kind) UsesVariable() bool { return kinds[k].variables == firstInput }

// WritesVariables reports whether the op changes the variables that it takes.
func (k Kind) WritesVariables() bool { return kinds[k].writes }

// GivesVariable reports whether the op's output is a variable and not a tensor.
func (k Kind) GivesVariable() bool { return kinds[k].gives }

// VariableInputs returns how many of an op's inputs are variables. They come first.
func (k Kind) VariableInputs(inputs int) int {
	switch kinds[k].variables {
	case firstInput:
		return 1
	case firstHalf:
		return (inputs + 1) / 2
	case everyInput:
		return inputs
	}
	return 0
}
