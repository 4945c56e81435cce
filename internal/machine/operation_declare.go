package machine

import (
	"github.com/tenon/tenon/internal/clock"
	"github.com/tenon/tenon/internal/wire"
)

type (
	checkable        interface{ check() error }
	encodable[T any] interface {
		*T
		fields(*wire.Codec)
	}
)

// declareOp registers and returns an operation of Version1. It must be called only in the
// initializer of a package-level variable, as must the with methods, which declare the optional
// properties. The apply function may assume that the arguments passed their check, and must not
// modify the state if it returns an error.
func declareOp[A checkable, R any, PA encodable[A], PR encodable[R]](
	code Code, name string, kind Kind, flags opFlags, apply func(*Machine, clock.Timestamp, A) (R, error),
) *Op[A, R] {
	if flags&transactionStep != 0 {
		flags |= pipelineCommand
	}
	op := &Op[A, R]{
		descriptor:   descriptor{code: code, name: name, kind: kind, flags: flags, minVersion: Version1, hasScalarResult: isScalar[R]()},
		check:        A.check,
		argFields:    func(a *A, c *wire.Codec) { PA(a).fields(c) },
		resultFields: func(r *R, c *wire.Codec) { PR(r).fields(c) },
		apply:        apply,
	}
	op.newCall = func() Call { return op.getPooledCall() }
	operations.register(&op.descriptor)
	return op
}

// withMinVersion sets the state machine version that introduced the operation.
func (op *Op[A, R]) withMinVersion(version uint32) *Op[A, R] {
	op.minVersion = version
	return op
}

func (op *Op[A, R]) withCompensation(compensate func(*Machine, A, R)) *Op[A, R] {
	op.compensate = compensate
	return op
}

func (op *Op[A, R]) withCachedTimeIf(predicate func(*Machine, A) bool) *Op[A, R] {
	op.allowsCachedTime = predicate
	return op
}

func alwaysTrue[A any](*Machine, A) bool { return true }

// withFlagIf sets flag for the calls whose arguments satisfy predicate. The flag must be mayBlock,
// highPriority or infallible; the others are tested without the arguments.
func (op *Op[A, R]) withFlagIf(flag opFlags, predicate func(*A) bool) *Op[A, R] {
	op.conditionalFlags = append(op.conditionalFlags, conditionalFlag[A]{flag, predicate})
	return op
}

// withScanCost declares a scan. The estimate function may stop counting once the cost exceeds
// limit, and must depend only on replicated state.
func (op *Op[A, R]) withScanCost(estimate func(m *Machine, now clock.Timestamp, args A, limit int) int) *Op[A, R] {
	op.flags |= linearScan
	op.estimateScanCost = estimate
	return op
}

// withKeys declares all the database keys that a call may read or write, and so allows the
// operation in scripts. On an [Overlay], an undeclared key appears not to exist.
func (op *Op[A, R]) withKeys(appendKeys func(args A, keys []Key) []Key) *Op[A, R] {
	op.flags |= scriptCommand
	op.appendKeys = appendKeys
	return op
}

// withOverlayLoader allows the operation in scripts, if it needs data that withKeys cannot declare.
// If load returns an error, the command fails with it before any step has run.
func (op *Op[A, R]) withOverlayLoader(load func(*Overlay, *A) error) *Op[A, R] {
	op.flags |= scriptCommand
	op.loadIntoOverlay = load
	return op
}

// withOverlayMerger is for an operation whose result or effect depends on base data that is not
// copied to an overlay's scratch machine. The merge function runs after the command has succeeded.
func (op *Op[A, R]) withOverlayMerger(merge func(*Overlay, *A, *R)) *Op[A, R] {
	op.mergeOverlayResult = merge
	return op
}
