package machine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/validate"
)

// A member of Version1 could not decode the operation, so neither a request nor a script may log it.
func TestFieldAddDecimalRequiresVersion2(t *testing.T) {
	h := newHarnessAtVersion(t, 1<<20, Version1)
	session := h.openSession(time.Hour)
	call := OpFieldAddDecimal.Bind(FieldAddDecimal{Field{Key{Name: "h"}, "f"}, "0.5"})
	_, err := ValidateRequest(nil, new(h.newRequest(session, 0, call)), Version1)
	require.ErrorIs(t, err, validate.ErrUnsupported)

	request := h.newRequest(session, 0, &Pipeline{Commands: []Command{{Steps: []Call{OpEval.Bind(Eval{})}}}})
	validated, err := ValidateRequest(nil, &request, Version1)
	require.NoError(t, err)
	h.NewScriptBatch(h.now, func(o *Overlay, _ *Eval) (EncodedReply, bool) {
		err = o.Run([]Call{call})
		return nil, true
	}).Execute(&request, validated)
	require.ErrorIs(t, err, validate.ErrUnsupported)
}
