package lua

import (
	"errors"
	"fmt"
	"slices"

	"github.com/yuin/gopher-lua/ast"
)

const (
	maxLocals      = 200  // in one function at a time, as in Lua
	maxUpvalues    = 60   // of one function, as in Lua
	maxSyntaxDepth = 1000 // levels of the syntax tree
)

// Program is compiled source. It is safe for concurrent use, by any number of states.
type Program struct{ main *prototype }

// A prototype is a compiled function, shared by all its closures.
type prototype struct {
	body      statement
	params    []*localVariable
	isVararg  bool
	slotCount int // stack slots for locals
	nodeCount int // syntax nodes in body: the work charged per call, excluding loop iterations and nested calls
	depth     int // maximum nesting of Go closures in body, including those of the call itself
}

// A localVariable is one declaration of a local. Its fields are final once its function is
// compiled.
type localVariable struct {
	name     string
	owner    *prototype
	slot     int
	captured bool
	shadowed *localVariable // the outer variable with the same name, if any
}

// declare creates a new instance of the variable, distinct from any that closures have captured.
func (l *localVariable) declare(s *State, value Value) {
	if l.captured {
		value = &upvalueCell{value}
	}
	s.stack[s.base+l.slot] = value
}

func (l *localVariable) getCell(s *State) *upvalueCell { return s.stack[s.base+l.slot].(*upvalueCell) }

// A compilationUnit is the state shared by the compilers of one program's functions.
type compilationUnit struct {
	localsInScope map[string]*localVariable
	upvalueCount  int // total over all functions; nested functions each count a captured variable
}

// A compiler compiles one function.
type compiler struct {
	*prototype
	*compilationUnit
	locals              []*localVariable // in scope
	upvalues            []*localVariable // of enclosing functions
	loopDepth           int              // number of loops around the current statement
	syntaxDepth         int              // depth of the current node in the syntax tree
	functionSyntaxDepth int              // syntaxDepth of the function's own node
}

// A compileError is the panic value that aborts compilation.
type compileError string

// Compile parses and compiles source. It is safe for concurrent use.
func Compile(source string) (program *Program, err error) {
	defer func() {
		switch p := recover().(type) {
		case nil:
		case compileError:
			err = errors.New(string(p))
		default:
			err = fmt.Errorf("compiler failed unexpectedly: %v", p)
		}
	}()
	chunk, err := parseSource(source)
	if err != nil {
		return nil, err
	}
	top := compiler{compilationUnit: &compilationUnit{localsInScope: map[string]*localVariable{}}}
	main := top.compileFunction(&ast.FunctionExpr{ParList: &ast.ParList{HasVargs: true}, Stmts: chunk})
	return &Program{main: main.prototype}, nil
}

func raiseCompileError(node ast.PositionHolder, format string, args ...any) {
	panic(compileError(formatPosition(node.Line()) + fmt.Sprintf(format, args...)))
}

// enterNode counts node and checks the syntax depth. The caller must call leave after compiling
// node.
func (c *compiler) enterNode(node ast.PositionHolder) (leave func()) {
	const callDepth = 2
	if c.syntaxDepth++; c.syntaxDepth > maxSyntaxDepth {
		raiseCompileError(node, "chunk has too many syntax levels")
	}
	c.nodeCount++
	c.depth = max(c.depth, callDepth+c.syntaxDepth-c.functionSyntaxDepth)
	return func() { c.syntaxDepth-- }
}

func (c *compiler) compileFunction(node *ast.FunctionExpr) *compiler {
	inner := &compiler{
		prototype:       &prototype{isVararg: node.ParList.HasVargs, nodeCount: 1},
		compilationUnit: c.compilationUnit, syntaxDepth: c.syntaxDepth, functionSyntaxDepth: c.syntaxDepth,
	}
	defer inner.openScope()()
	inner.params = inner.declareLocals(node, node.ParList.Names...)
	inner.body = inner.compileBlock(node.Stmts)
	return inner
}

func (c *compiler) compileClosure(node *ast.FunctionExpr) expression {
	inner := c.compileFunction(node)
	p := inner.prototype
	cellGetters := make([]func(*State) *upvalueCell, len(inner.upvalues))
	for i, variable := range inner.upvalues {
		cellGetters[i] = c.captureVariable(node, variable)
	}
	return func(s *State) Value {
		s.ChargeMemory(functionBytes + len(cellGetters)*upvalueBytes)
		fn := &Function{proto: p, upvalues: make([]*upvalueCell, len(cellGetters))}
		for i, getCell := range cellGetters {
			fn.upvalues[i] = getCell(s)
		}
		return fn
	}
}

func (c *compiler) declareLocals(node ast.PositionHolder, names ...string) []*localVariable {
	if len(c.locals)+len(names) > maxLocals {
		raiseCompileError(node, "function has more than %d local variables", maxLocals)
	}
	declared := make([]*localVariable, len(names))
	for i, name := range names {
		declared[i] = &localVariable{name: name, owner: c.prototype, slot: len(c.locals), shadowed: c.localsInScope[name]}
		c.localsInScope[name] = declared[i]
		c.locals = append(c.locals, declared[i])
	}
	c.nodeCount += len(names)
	c.slotCount = max(c.slotCount, len(c.locals))
	return declared
}

// openScope starts a lexical scope. closeScope removes the locals declared since.
func (c *compiler) openScope() (closeScope func()) {
	outer := len(c.locals)
	return func() {
		for _, variable := range slices.Backward(c.locals[outer:]) {
			c.localsInScope[variable.name] = variable.shadowed
		}
		c.locals = c.locals[:outer]
	}
}

// resolveVariable returns the variable that name refers to, or nil for a global. isLocal reports
// whether the current function declares it.
func (c *compiler) resolveVariable(name string) (variable *localVariable, isLocal bool) {
	variable = c.localsInScope[name]
	return variable, variable != nil && variable.owner == c.prototype
}

// captureVariable marks variable as captured, and returns a function that gets its cell from the
// current function's frame.
func (c *compiler) captureVariable(node ast.PositionHolder, variable *localVariable) func(*State) *upvalueCell {
	variable.captured = true
	if variable.owner == c.prototype {
		return variable.getCell
	}
	i := slices.Index(c.upvalues, variable)
	if i < 0 {
		if i = len(c.upvalues); i == maxUpvalues {
			raiseCompileError(node, "function has more than %d upvalues", maxUpvalues)
		}
		if c.upvalueCount++; c.upvalueCount > maxTokens {
			raiseCompileError(node, "chunk has more than %d upvalues", maxTokens)
		}
		c.upvalues = append(c.upvalues, variable)
	}
	return func(s *State) *upvalueCell { return s.upvalues[i] }
}

// describeVariable returns the name of node in Lua's error messages, such as "local 'x'", or "" if
// it has none.
func (c *compiler) describeVariable(node ast.Expr) string {
	switch node := node.(type) {
	case *ast.IdentExpr:
		switch variable, isLocal := c.resolveVariable(node.Value); {
		case isLocal:
			return formatVariableName("local", node.Value)
		case variable != nil:
			return formatVariableName("upvalue", node.Value)
		}
		return formatVariableName("global", node.Value)
	case *ast.AttrGetExpr:
		if key, ok := node.Key.(*ast.StringExpr); ok {
			return formatVariableName("field", key.Value)
		}
		return formatVariableName("field", "?")
	}
	return ""
}

func formatVariableName(kind, name string) string { return kind + " '" + unescapeGoto(name) + "'" }
