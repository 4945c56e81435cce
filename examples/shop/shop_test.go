package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/tenontest"
)

const (
	noLimit = 100_000
	proxyIP = "192.0.2.1" // the RemoteAddr of httptest requests
)

// An instance is a running shop whose handler is called in-process.
type instance struct {
	*shop
	http.Handler
}

func startInstance(t *testing.T, e *engine.Engine, limit int64) instance {
	s, err := openShop(t.Context(), e, newCatalog())
	require.NoError(t, err)
	handler, err := s.newHandler(limit, netip.MustParsePrefix(proxyIP+"/32"))
	require.NoError(t, err)
	go func() { _ = s.cancelUnpaidOrders(t.Context()) }() // returns an error when its node is killed
	return instance{s, handler}
}

// send returns the status code and the body of the response to r.
func (in instance) send(r *http.Request) string {
	w := httptest.NewRecorder()
	in.ServeHTTP(w, r)
	return fmt.Sprint(w.Code, " ", strings.TrimSpace(w.Body.String()))
}

func (in instance) get(path string) string {
	return in.send(httptest.NewRequest(http.MethodGet, path, nil))
}

func (in instance) post(path, requestID string) string {
	r := httptest.NewRequest(http.MethodPost, path, nil)
	r.Header.Set("X-Request-Id", requestID)
	return in.send(r)
}

func formatTeaResponse(n int) string {
	return fmt.Sprintf(`200 {"name":"Green tea","cents":450,"stock":%d}`, n)
}

func TestUnknownProductsNeverReachTheCatalog(t *testing.T) {
	in := startInstance(t, tenontest.NewEngine(t), noLimit)
	for range 3 {
		assert.Equal(t, formatTeaResponse(100), in.get("/goods/tea"))
		assert.Equal(t, "404 product not found", in.get("/goods/coffee"))
	}
	assert.EqualValues(t, 1, in.products.Stats().Loads)
}

func TestInvalidRequestsReturnClientErrors(t *testing.T) {
	in := startInstance(t, tenontest.NewEngine(t), noLimit)
	assert.Equal(t, "400 "+errInvalidCustomer.Error(), in.post("/goods/tea/orders?customer=royal", ""))
	assert.Regexp(t, "^400 .*the limit is", in.post("/goods/tea/orders", strings.Repeat("x", engine.MaxName)))
	assert.Equal(t, "404 product not found", in.post("/goods/coffee/orders", ""))
	assert.Equal(t, "404 order not found", in.post("/orders/a/payment", ""))
	assert.Equal(t, formatTeaResponse(100), in.get("/goods/tea"))
}

func TestOnlyUnpaidOrdersAreCancelledAtTheirPaymentTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := startInstance(t, tenontest.NewEngine(t), noLimit)
		for _, customer := range []string{"enterprise", "vip", "regular"} {
			in.post("/goods/tea/orders?customer="+customer, customer)
		}
		in.post("/goods/tea/orders", "a")
		for range 2 {
			assert.Equal(t, `200 {"id":"a","good":"tea","state":"paid"}`, in.post("/orders/a/payment", ""))
		}
		for i, id := range []string{"regular", "vip", "enterprise"} {
			time.Sleep(10*time.Second - time.Millisecond)
			assert.Contains(t, in.get("/orders/"+id), `"unpaid"`)
			time.Sleep(time.Millisecond)
			synctest.Wait()
			assert.Equal(t, "409 the order was cancelled", in.post("/orders/"+id+"/payment", ""))
			assert.Equal(t, formatTeaResponse(97+i), in.get("/goods/tea"))
		}
		time.Sleep(idempotencyWindow)
		assert.Contains(t, in.get("/orders/a"), `"paid"`)
		assert.Equal(t, "404 order not found", in.get("/orders/vip"))
	})
}

// JSON encoding replaces invalid UTF-8, so the stored order.ID differs from the ID in the order's
// key.
func TestOrderWithNonUTF8IDIsCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := startInstance(t, tenontest.NewEngine(t), noLimit)
		in.post("/goods/tea/orders", "caf\xe9")
		time.Sleep(time.Minute)
		assert.Equal(t, formatTeaResponse(100), in.get("/goods/tea"))
		assert.Equal(t, "409 the order was cancelled", in.post("/orders/caf%E9/payment", ""))
	})
}

func TestStockIsRestoredAfterRepeatedConsumerCrashes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := tenontest.NewEngine(t)
		s, err := openShop(t.Context(), e, newCatalog())
		require.NoError(t, err)
		_, _, err = s.placeOrder(t.Context(), "a", "tea", "regular")
		require.NoError(t, err)
		for range 20 {
			_, err := s.timeouts.Take(t.Context(), time.Second)
			require.NoError(t, err)
		}
		in := startInstance(t, e, noLimit)
		time.Sleep(time.Minute)
		assert.Equal(t, formatTeaResponse(100), in.get("/goods/tea"))
	})
}

func TestDuplicateRequestIsIdempotent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := startInstance(t, tenontest.NewEngine(t), noLimit)
		for _, status := range []string{"201", "200"} {
			assert.Equal(t, status+` {"id":"a","good":"tea","state":"unpaid"}`, in.post("/goods/tea/orders", "a"))
			assert.Equal(t, status+" 1", in.post("/visits", "b"))
		}
		assert.Equal(t, formatTeaResponse(99), in.get("/goods/tea"))
		assert.Equal(t, "409 "+errIDInUse.Error(), in.post("/goods/pot/orders", "a"))
		time.Sleep(idempotencyWindow)
		assert.Equal(t, "201 2", in.post("/visits", "b"), "request IDs must expire")
	})
}

func TestEachClientOfTheProxyHasItsOwnLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := startInstance(t, tenontest.NewEngine(t), 1)
		getStatus := func(remoteAddr, forwardedFor string) string {
			r := httptest.NewRequest(http.MethodGet, "/visits", nil)
			r.RemoteAddr = remoteAddr
			r.Header.Set("X-Forwarded-For", forwardedFor)
			return in.send(r)[:3]
		}
		const ann, bob, eve = "198.51.100.1", "198.51.100.2", "198.51.100.3"
		assert.Equal(t, "200", getStatus(proxyIP, ann))
		assert.Equal(t, "200", getStatus(proxyIP, bob))
		assert.Equal(t, "429", getStatus(proxyIP, ann))
		assert.Equal(t, "429", getStatus(ann, eve), "only the proxy is trusted")
		time.Sleep(10 * time.Second)
		assert.Equal(t, "200", getStatus(proxyIP, ann))
	})
}

// Every request is sent to the leader and then to another instance, as nginx does when it gets no
// response.
func TestStockAndVisitsStayConsistentAfterLeaderFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := tenontest.NewCluster(t)
		leader := c.Leader()
		onLeader, remote := startInstance(t, c.Engine(leader), noLimit), startInstance(t, c.Dial("remote"), noLimit)

		var sold atomic.Int64
		var customers sync.WaitGroup
		for i := range 120 {
			customers.Go(func() {
				time.Sleep(time.Duration(i/10) * time.Millisecond)
				id := fmt.Sprint(i)
				onLeader.post("/goods/tea/orders?customer=enterprise", id)
				onLeader.post("/visits", id)
				if remote.post("/goods/tea/orders?customer=enterprise", id) != "409 sold out" {
					sold.Add(1)
				}
				assert.Regexp(t, "^20[01] ", remote.post("/visits", id))
			})
		}
		time.Sleep(5 * time.Millisecond)
		c.Kill(leader)
		customers.Wait()
		assert.EqualValues(t, 100, sold.Load())
		assert.Equal(t, "200 120", remote.get("/visits"))
		assert.Equal(t, formatTeaResponse(0), startInstance(t, c.Restart(leader), noLimit).get("/goods/tea"))

		time.Sleep(40 * time.Second)
		assert.Equal(t, formatTeaResponse(100), remote.get("/goods/tea"))
	})
}
