package script

import (
	"strings"

	"github.com/tenon/tenon/internal/redis/lua"
	"github.com/tenon/tenon/internal/redis/protocol"
)

const (
	// maxReplyDepth bounds the nesting of a script's result, which may be a cycle.
	maxReplyDepth = 1000
	// replyBytes is the size of a [protocol.Value], rounded up.
	replyBytes = 64
)

// newString returns text as a Lua string and charges its memory to the script.
func (r *Runner) newString(text string) lua.Value {
	r.state.ChargeMemory(len(text))
	return lua.String(text)
}

// newSingleFieldTable returns the table {[field] = value}, which represents the reply kinds that
// have no Lua type.
func (r *Runner) newSingleFieldTable(field lua.String, value lua.Value) *lua.Table {
	t := r.state.NewTable()
	r.state.RawSet(t, field, value)
	return t
}

// toLua converts a command's reply to a Lua value.
func (r *Runner) toLua(v protocol.Value) lua.Value {
	if r.protocol == 2 {
		v = v.ToRESP2()
	}
	switch v.Kind {
	case protocol.Status:
		return r.newSingleFieldTable("ok", r.newString(v.Text))
	case protocol.Error:
		return r.newSingleFieldTable("err", r.newString(v.Text))
	case protocol.Int:
		return lua.Number(v.Int)
	case protocol.Bulk:
		return r.newString(v.Text)
	case protocol.Array, protocol.Push:
		return r.state.NewArray(len(v.Items), func(i int) lua.Value { return r.toLua(v.Items[i]) })
	case protocol.Map:
		t := r.state.NewTable()
		for i := 0; i+1 < len(v.Items); i += 2 {
			r.state.RawSet(t, r.toLua(v.Items[i]), r.toLua(v.Items[i+1]))
		}
		return r.newSingleFieldTable("map", t)
	case protocol.Set:
		t := r.state.NewTable()
		for _, item := range v.Items {
			r.state.RawSet(t, r.toLua(item), lua.Bool(true))
		}
		return r.newSingleFieldTable("set", t)
	case protocol.Double:
		n, _ := lua.ParseNumber(v.Text)
		return r.newSingleFieldTable("double", n)
	case protocol.Bool:
		return lua.Bool(v.Int != 0)
	case protocol.BigNumber:
		return r.newSingleFieldTable("big_number", r.newString(v.Text))
	case protocol.Verbatim:
		format, content, _ := strings.Cut(v.Text, ":")
		t := r.newSingleFieldTable("format", r.newString(format))
		r.state.RawSet(t, lua.String("string"), r.newString(content))
		return r.newSingleFieldTable("verbatim_string", t)
	default:
		if r.protocol == 2 {
			return lua.Bool(false)
		}
		return nil
	}
}

// toReply converts a script's result to a reply. A string or table is charged for each occurrence,
// because each one is encoded.
func (r *Runner) toReply(v lua.Value, depth int) protocol.Value {
	switch v := v.(type) {
	case lua.String:
		return r.toStringReply(protocol.Bulk, v)
	case lua.Number:
		return protocol.NewInt(v.Int())
	case lua.Bool:
		if r.protocol == 3 {
			return protocol.NewBool(bool(v))
		}
		if v {
			return protocol.NewInt(1)
		}
	case *lua.Table:
		if depth == maxReplyDepth {
			return protocol.NewError("ERR reached lua stack limit")
		}
		return r.convertTable(v, depth+1)
	}
	return protocol.NewNil()
}

func (r *Runner) toStringReply(kind protocol.Kind, text lua.String) protocol.Value {
	r.state.ChargeMemory(len(text))
	return protocol.Value{Kind: kind, Text: string(text)}
}

func (r *Runner) convertTable(t *lua.Table, depth int) protocol.Value {
	if text, ok := t.GetField("err").(lua.String); ok {
		return r.toStringReply(protocol.Error, text)
	}
	if text, ok := t.GetField("ok").(lua.String); ok {
		return r.toStringReply(protocol.Status, text)
	}
	if n, ok := t.GetField("double").(lua.Number); ok {
		return protocol.NewDouble(float64(n))
	}
	if digits, ok := t.GetField("big_number").(lua.String); ok {
		return r.toStringReply(protocol.BigNumber, digits)
	}
	if verbatim, ok := t.GetField("verbatim_string").(*lua.Table); ok {
		format, hasFormat := verbatim.GetField("format").(lua.String)
		content, hasContent := verbatim.GetField("string").(lua.String)
		if hasFormat && hasContent {
			r.state.ChargeMemory(len(content))
			return protocol.NewVerbatim(string(format[:min(len(format), 3)] + "   ")[:3], string(content))
		}
	}
	if pairs, ok := t.GetField("map").(*lua.Table); ok {
		return r.convertPairs(protocol.Map, pairs, depth)
	}
	if members, ok := t.GetField("set").(*lua.Table); ok {
		return r.convertPairs(protocol.Set, members, depth)
	}
	n := 0
	for t.At(n+1) != nil {
		n++
	}
	r.state.ChargeMemory(n * replyBytes)
	items := make([]protocol.Value, n)
	for i := range items {
		items[i] = r.toReply(t.At(i+1), depth)
	}
	return protocol.NewArray(items...)
}

// convertPairs converts the pairs of t to a map reply, or its keys to a set reply.
func (r *Runner) convertPairs(kind protocol.Kind, t *lua.Table, depth int) protocol.Value {
	v := protocol.Value{Kind: kind}
	for key, value := range r.state.Pairs(t) {
		r.state.ChargeMemory(4 * replyBytes) // Two items, doubled for slice growth.
		v.Items = append(v.Items, r.toReply(key, depth))
		if kind == protocol.Map {
			v.Items = append(v.Items, r.toReply(value, depth))
		}
	}
	return v
}
