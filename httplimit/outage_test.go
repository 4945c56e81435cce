package httplimit_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/httplimit"
	"github.com/tenon/tenon/internal/testutil/testcluster"
)

func TestFailOpenAddsNoLatencyInAKnownOutage(t *testing.T) {
	for _, mode := range []string{"member", "remote"} {
		t.Run(mode, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := testcluster.Start(t, 3)
				host := c.Followers()[0]
				e := c.Node(host).Engine()
				if mode == "remote" {
					host, e = "a", c.Dial("a")
				}
				h := newLimitedHandler(t, e, httplimit.Config{FailOpen: true})
				require.Equal(t, okResponse, h.sendRequest(t.Context(), "a"))

				c.Net.Isolate(host)
				for range 3 { // before and after the session expires
					time.Sleep(5 * time.Second)
					start := time.Now()
					require.Equal(t, okResponse, h.sendRequest(t.Context(), "a"))
					require.Zero(t, time.Since(start))
				}

				c.Net.Heal()
				time.Sleep(5 * time.Second)
				require.Equal(t, okResponse, h.sendRequest(t.Context(), "a"))
				require.Contains(t, h.sendRequest(t.Context(), "a"), "429")
			})
		})
	}
}
