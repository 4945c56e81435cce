package history

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"
)

const (
	// checkTimeout bounds the linearizability check of one name.
	checkTimeout = time.Minute
	infiniteTime = time.Duration(math.MaxInt64)
)

// checkLinearizable checks that the operations on each name are linearizable with respect to a
// model. step returns the state after an operation, and whether its result is valid. An operation
// with an unknown outcome may be linearized at any point after its call; placing it last is
// equivalent to it never taking effect.
func checkLinearizable[State comparable](h History, step func(State, Op) (State, bool)) error {
	model := porcupine.Model{
		Init: func() any { return *new(State) },
		Step: func(state, input, _ any) (bool, any) {
			op := input.(*Op)
			next, isValid := step(state.(State), *op)
			return isValid || op.Outcome == Unknown, next
		},
	}
	for name, ops := range h.filter(isRelevant).groupByName {
		calls := make([]porcupine.Operation, len(ops))
		for i := range ops {
			calls[i] = porcupine.Operation{Input: &ops[i], Call: int64(ops[i].Call), Return: int64(ops[i].Return)}
			if ops[i].Outcome == Unknown {
				calls[i].Return = int64(infiniteTime)
			}
		}
		switch porcupine.CheckOperationsTimeout(model, calls, checkTimeout) {
		case porcupine.Unknown:
			return fmt.Errorf("%s: %w", name, ErrCheckTimeout)
		case porcupine.Illegal:
			return newViolation(fmt.Sprintf("the %d operations on %s are not linearizable", len(ops), name))
		}
	}
	return nil
}

// isRelevant reports whether op has a result to validate, or may have changed the state.
func isRelevant(op Op) bool {
	return op.Outcome == Completed || op.Outcome == Unknown && op.Kind != Get && op.Kind != ReadPair && op.Kind != FilterContains
}

func checkKeys(h History) error {
	return checkLinearizable(h, func(value int64, op Op) (int64, bool) {
		writeIf := func(condition bool) (int64, bool) {
			if condition {
				return op.N, op.OK
			}
			return value, !op.OK
		}
		switch op.Kind {
		case Set:
			return writeIf(true)
		case SetIfAbsent:
			return writeIf(value == 0)
		case CompareAndSet:
			return writeIf(value != 0 && value == op.Old)
		case Delete:
			return 0, op.OK == (value != 0)
		case Add:
			value += op.N
		}
		return value, op.Result[0] == value
	})
}

// checkRegisters lets a value that has a TTL expire at any time. Once a read has reported the
// expiry, no later read may return the value.
func checkRegisters(h History) error {
	type register struct {
		value  int64
		hasTTL bool
	}
	return checkLinearizable(h, func(r register, op Op) (register, bool) {
		switch {
		case op.Kind == Set:
			return register{op.N, op.Duration > 0}, true
		case op.Kind == Delete, r.hasTTL && op.Result[0] == 0:
			return register{}, true
		}
		return r, op.Result[0] == r.value
	})
}

// checkFilters checks each key of a filter as a separate boolean. A false positive counts as a
// violation, so the filter's rate must be negligible.
func checkFilters(h History) error {
	h = slices.Clone(h)
	for i := range h {
		h[i].Name += "/" + h[i].Item
	}
	return checkLinearizable(h, func(isAdded bool, op Op) (bool, bool) {
		return isAdded || op.Kind == FilterAdd, op.Kind == FilterAdd || op.OK == isAdded
	})
}

func checkTransactions(h History) error {
	return checkLinearizable(h, func(pair [2]int64, op Op) ([2]int64, bool) {
		switch first, second := pair[0], pair[1]; op.Kind {
		case Get:
			return pair, op.Result[0] == first
		case Deposit:
			pair = [2]int64{first + op.N, second + op.N}
		case Swap:
			pair = [2]int64{second, first}
		case Transfer:
			if first < op.N {
				return pair, !op.OK
			}
			pair = [2]int64{first - op.N, second + op.N}
		}
		return pair, op.OK && op.Result == pair
	})
}
