package command

import (
	"cmp"
	"math"
	"strconv"

	"github.com/tenon/tenon/bloom"
	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/redis/protocol"
	"github.com/tenon/tenon/internal/validate"
)

func listBloomCommands() []Spec {
	return []Spec{
		newSpec("bf.reserve", -4, writeFirstKeyFlags, bfReserveCommand),
		newSpec("bf.add", 3, writeFirstKeyFlags, bfAddCommand(singleItemReply)),
		newSpec("bf.madd", -3, writeFirstKeyFlags, bfAddCommand(multiItemReply)),
		newSpec("bf.exists", 3, readFirstKeyFlags, bfExistsCommand(singleItemReply)),
		newSpec("bf.mexists", -3, readFirstKeyFlags, bfExistsCommand(multiItemReply)),
		newSpec("bf.info", -2, readFirstKeyFlags, bfInfoCommand),
		newSpec("bf.card", 2, readFirstKeyFlags, bfCardCommand),
		newSpec("bf.drop", 2, writeFirstKeyFlags, bfDropCommand),
	}
}

// The parameters of a filter that BF.ADD creates implicitly, and the growth factor of every filter.
const (
	defaultFilterCapacity  = 100
	defaultFilterErrorRate = 0.01
	filterExpansion        = 2
)

func bfReserveCommand(r *Request) ReplyFunc {
	errorRate, err := strconv.ParseFloat(r.args[1], 64)
	if err != nil {
		return r.setError("bad error rate")
	}
	plan, err := bloom.NewPlan(int(min(r.parseInt(r.args[2]), math.MaxInt)), errorRate)
	r.err = cmp.Or(r.err, err)
	r.parseOptions(3, func(option string) bool {
		if option == "EXPANSION" && r.parseInt(r.readOptionValue()) != filterExpansion {
			r.setError("the only EXPANSION is %d", filterExpansion)
		}
		return option == "EXPANSION"
	})
	created, existsReply := addStep(r, machine.OpFilterCreate, machine.FilterCreate{Name: r.args[0], Plan: plan}), constantReply(protocol.NewError("ERR item exists"))
	r.setFallbackReply(validate.ErrMismatch, existsReply)
	return func() protocol.Value {
		if !*created {
			return existsReply()
		}
		return protocol.OK()
	}
}

func (r *Request) hashFilterItems() machine.Hashes {
	if len(r.args)-1 > machine.MaxHashes {
		r.setError("'%s' takes at most %d items", r.name, machine.MaxHashes)
	}
	hashes := machine.Hashes{Name: r.args[0], First: bloom.SumString(r.args[1])}
	for _, item := range r.args[2:] {
		hashes.Rest = append(hashes.Rest, bloom.SumString(item))
	}
	return hashes
}

// singleItemReply is the reply of BF.ADD and BF.EXISTS.
func singleItemReply(found *machine.FilterResult) ReplyFunc {
	return func() protocol.Value { return protocol.NewBool(found.First) }
}

// multiItemReply is the reply of BF.MADD and BF.MEXISTS.
func multiItemReply(found *machine.FilterResult) ReplyFunc {
	return func() protocol.Value {
		items := []protocol.Value{protocol.NewBool(found.First)}
		for _, present := range found.Rest {
			items = append(items, protocol.NewBool(present))
		}
		return protocol.NewArray(items...)
	}
}

func bfAddCommand(makeReply func(*machine.FilterResult) ReplyFunc) func(*Request) ReplyFunc {
	return func(r *Request) ReplyFunc {
		plan, err := r.Table.defaultFilterPlan()
		r.err = err
		return makeReply(addStep(r, machine.OpFilterInsert, machine.FilterInsert{Hashes: r.hashFilterItems(), Plan: plan}))
	}
}

func bfExistsCommand(makeReply func(*machine.FilterResult) ReplyFunc) func(*Request) ReplyFunc {
	return func(r *Request) ReplyFunc {
		r.setFallbackReply(validate.ErrNotFound, makeReply(&machine.FilterResult{Rest: make([]bool, len(r.args)-2)}))
		return makeReply(addStep(r, machine.OpFilterContains, r.hashFilterItems()))
	}
}

func bfCardCommand(r *Request) ReplyFunc {
	info := addStep(r, machine.OpFilterInfo, machine.FilterName(r.args[0]))
	r.setFallbackReply(validate.ErrNotFound, zeroReply)
	return func() protocol.Value { return protocol.NewInt(int64(info.Count)) }
}

func bfDropCommand(r *Request) ReplyFunc {
	return boolReply(addStep(r, machine.OpFilterDelete, machine.FilterName(r.args[0])))
}

// filterInfoFields lists the options of BF.INFO, each with its label in the reply.
var filterInfoFields = [...][2]string{
	{"CAPACITY", "Capacity"}, {"SIZE", "Size"}, {"FILTERS", "Number of filters"},
	{"ITEMS", "Number of items inserted"}, {"EXPANSION", "Expansion rate"},
}

func bfInfoCommand(r *Request) ReplyFunc {
	selectedIndex := -1
	r.parseOptions(1, func(option string) bool {
		for i, field := range filterInfoFields {
			if option == field[0] {
				selectedIndex = i
			}
		}
		return selectedIndex >= 0 && len(r.args) == 2
	})
	info, version := addStep(r, machine.OpFilterInfo, machine.FilterName(r.args[0])), r.Protocol
	r.setFallbackReply(validate.ErrNotFound, constantReply(protocol.NewError("ERR not found")))
	return func() protocol.Value {
		// The layer count is an estimate, because it is derived from info.Count, which is one.
		capacity, layers := int64(info.Capacity), int64(1)
		for layer := capacity; capacity < int64(info.Count); layers++ {
			layer *= filterExpansion
			capacity += layer
		}
		var pairs []protocol.Value
		for i, n := range [len(filterInfoFields)]int64{capacity, info.Bytes, layers, int64(info.Count), filterExpansion} {
			if selectedIndex < 0 || selectedIndex == i {
				pairs = append(pairs, protocol.NewStatus(filterInfoFields[i][1]), protocol.NewInt(n))
			}
		}
		if selectedIndex >= 0 && version == 2 {
			return protocol.NewArray(pairs[1])
		}
		return protocol.NewMap(pairs...)
	}
}
