package httplimit_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/httplimit"
	"github.com/tenon/tenon/internal/testutil/testcluster"
	"github.com/tenon/tenon/rate"
)

func serveHello(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }

func Example() {
	e, err := engine.New(engine.Config{})
	if err != nil {
		log.Fatal(err)
	}
	middleware, err := httplimit.New(e.Limiter("api", rate.FixedWindow(2, time.Hour)), httplimit.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer e.Close()
	handler := middleware(http.HandlerFunc(serveHello))

	for range 3 {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		fmt.Println(w.Code, w.Header().Get("Retry-After") != "")
	}
	// Output:
	// 200 false
	// 200 false
	// 429 true
}

// A limitedHandler allows one request per 10 s.
type limitedHandler struct{ http.Handler }

func newLimitedHandler(t *testing.T, e *engine.Engine, config httplimit.Config) limitedHandler {
	middleware, err := httplimit.New(e.Limiter("api", rate.FixedWindow(1, 10*time.Second)), config)
	require.NoError(t, err)
	return limitedHandler{middleware(http.HandlerFunc(serveHello))}
}

// sendRequest returns the status code, the Retry-After header and the body of the response.
func (h limitedHandler) sendRequest(ctx context.Context, remoteAddr string) string {
	w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil)
	r.RemoteAddr = remoteAddr
	h.ServeHTTP(w, r)
	return fmt.Sprintf("%d [%s] %s", w.Code, w.Header().Get("Retry-After"), strings.TrimSpace(w.Body.String()))
}

const (
	okResponse          = "200 [] hello"
	unavailableResponse = "503 [1] Service Unavailable"
)

func TestRequestOverTheLimitGets429WithRetryAfter(t *testing.T) {
	testcluster.ForEachMode(t, 0, func(t *testing.T, m testcluster.Mode) {
		ctx, a, b := t.Context(), newLimitedHandler(t, m.A, httplimit.Config{}), newLimitedHandler(t, m.B, httplimit.Config{})
		require.Equal(t, okResponse, a.sendRequest(ctx, "192.0.2.1:1"))
		require.Equal(t, "429 [10] Too Many Requests", b.sendRequest(ctx, "192.0.2.1:2"))
		require.Equal(t, okResponse, b.sendRequest(ctx, "192.0.2.2:1"))
		time.Sleep(9900 * time.Millisecond)
		require.Equal(t, "429 [1] Too Many Requests", a.sendRequest(ctx, "192.0.2.1:1"))
		time.Sleep(time.Second)
		require.Equal(t, okResponse, a.sendRequest(ctx, "192.0.2.1:1"))
	})
}

func TestLimiterTimeoutRejectsRequestsUnlessFailOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := testcluster.Start(t, 1)
		c.Leader()
		e := c.Dial("a")
		c.Net.Isolate("a")
		var logOutput strings.Builder
		failOpen := httplimit.Config{FailOpen: true, Timeout: time.Second, Logger: slog.New(slog.NewTextHandler(&logOutput, nil))}

		startTime := time.Now()
		require.Equal(t, okResponse, newLimitedHandler(t, e, failOpen).sendRequest(t.Context(), "a"))
		require.Equal(t, time.Second, time.Since(startTime))
		require.Equal(t, unavailableResponse, newLimitedHandler(t, e, httplimit.Config{}).sendRequest(t.Context(), "a"))
		require.Equal(t, 3*time.Second, time.Since(startTime))
		require.Contains(t, logOutput.String(), "rate limiter call failed")
	})
}

func TestFailOpenDoesNotApplyToLongKeyOrCancelledRequest(t *testing.T) {
	e, err := engine.New(engine.Config{})
	require.NoError(t, err)
	defer e.Close()
	h := newLimitedHandler(t, e, httplimit.Config{FailOpen: true, Key: func(r *http.Request) string { return r.RemoteAddr }})
	longKey := strings.Repeat("x", engine.MaxName)
	require.Equal(t, okResponse, h.sendRequest(t.Context(), longKey+"a"))
	require.Equal(t, okResponse, h.sendRequest(t.Context(), longKey+"b"))
	require.Contains(t, h.sendRequest(t.Context(), longKey+"a"), "429")

	cancelledCtx, cancel := context.WithCancel(t.Context())
	cancel()
	require.Equal(t, unavailableResponse, h.sendRequest(cancelledCtx, longKey+"a"))
}

func TestNewRejectsInvalidConfig(t *testing.T) {
	e, err := engine.New(engine.Config{})
	require.NoError(t, err)
	defer e.Close()
	_, err = httplimit.New(e.Limiter("api", rate.FixedWindow(0, time.Second)), httplimit.Config{})
	require.ErrorIs(t, err, engine.ErrInvalid)
	_, err = httplimit.New(e.Limiter("api", rate.FixedWindow(1, time.Second)), httplimit.Config{Timeout: -1})
	require.ErrorContains(t, err, "Config.Timeout -1ns is negative")
}

func TestByIP(t *testing.T) {
	for remoteAddr, key := range map[string]string{
		"192.0.2.1:80":           "192.0.2.1",
		"[::ffff:192.0.2.1]:80":  "192.0.2.1",
		"[2001:db8:1:2:3::4]:80": "2001:db8:1:2::/64",
		"[fe80::1%eth0]:80":      "fe80::/64",
		"2001:db8:1:2:3::4":      "2001:db8:1:2::/64",
		"@":                      "@",
	} {
		assert.Equal(t, key, httplimit.ByIP(&http.Request{RemoteAddr: remoteAddr}), remoteAddr)
	}
}
