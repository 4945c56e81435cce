// Package testports reserves ports for the duration of a test.
package testports

import (
	"testing"

	"github.com/tenon/tenon/internal/net/ports"
)

// Reserve returns count loopback addresses that are reserved until the test ends.
func Reserve(tb testing.TB, count int) []string {
	tb.Helper()
	addrs, release, err := ports.Reserve(count)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(release)
	return addrs
}
