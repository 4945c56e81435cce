package command

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestParseOptionsDoesNotAllocate(t *testing.T) {
	r := Request{args: strings.Fields("key value NX PX 100")}
	var ttl string
	require.Zero(t, testing.AllocsPerRun(10, func() {
		r.parseOptions(2, func(option string) bool {
			if option == "PX" {
				ttl = r.readOptionValue()
			}
			return true
		})
	}))
	require.NoError(t, r.err)
	require.Equal(t, "100", ttl)
}
