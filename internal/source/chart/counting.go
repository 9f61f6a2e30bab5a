package chart

import (
	"fmt"
	"reflect"
	"slices"
	"text/template/parse"
)

// lengthFunc stands for a len that bounds a loop. It notes its list, so that a call in the loop knows which item it generates a value for.
const lengthFunc = "davitLen"

// boundOf returns the len in a loop such as `range until (len .Values.users)`, or in a variable that stands for it.
func boundOf(loop *parse.RangeNode, root *parse.ListNode) *parse.IdentifierNode {
	if loop == nil || identifierIn(loop.Pipe, "until", "untilStep") == nil {
		return nil
	}
	bound := identifierIn(loop.Pipe, "len")
	walk(loop.Pipe, position{}, func(node parse.Node, _ position) {
		if variable, ok := node.(*parse.VariableNode); ok && bound == nil {
			bound = identifierIn(declarationOf(variable, root), "len")
		}
	})
	return bound
}

// declarationOf returns the last pipeline before a variable that sets it, or an empty one.
func declarationOf(variable *parse.VariableNode, root *parse.ListNode) *parse.PipeNode {
	last := &parse.PipeNode{}
	walk(root, position{}, func(node parse.Node, _ position) {
		if action, ok := node.(*parse.ActionNode); ok && action.Pos < variable.Pos && len(action.Pipe.Decl) == 1 && action.Pipe.Decl[0].Ident[0] == variable.Ident[0] {
			last = action.Pipe
		}
	})
	return last
}

func identifierIn(root parse.Node, names ...string) (first *parse.IdentifierNode) {
	walk(root, position{}, func(node parse.Node, _ position) {
		if identifier, ok := node.(*parse.IdentifierNode); ok && first == nil && slices.Contains(names, identifier.Ident) {
			first = identifier
		}
	})
	return first
}

// length is the template function len, which also notes what it has measured at a position.
func (d *callLog) length(position string, of any) (int, error) {
	switch value := reflect.ValueOf(of); value.Kind() {
	case reflect.Slice:
		d.counted[position] = value
		return value.Len(), nil
	case reflect.Array, reflect.Map, reflect.String:
		delete(d.counted, position)
		return value.Len(), nil
	}
	return 0, fmt.Errorf("len of type %T", of)
}

// itemOf returns the item that a counting loop is at, given its dot. Any other dot is returned as it is.
func (d *callLog) itemOf(at site, dot any) any {
	list, counts := d.counted[at.bound]
	if i, isIndex := dot.(int); counts && isIndex && i >= 0 && i < list.Len() {
		return list.Index(i).Interface()
	}
	return dot
}
