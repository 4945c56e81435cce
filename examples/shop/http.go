package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/netip"
	"time"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/httplimit"
	"github.com/tenon/tenon/rate"
)

// requestTimeout is longer than an election plus the session timeout of a crashed lock holder.
const requestTimeout = 15 * time.Second

// newHandler returns the HTTP API. It allows each IP address limit requests per 10 s, counted
// across all instances.
func (s *shop) newHandler(limit int64, proxy netip.Prefix) (http.Handler, error) {
	middleware, err := httplimit.New(
		s.engine.Limiter("requests", rate.SlidingWindow(limit, 10*time.Second)),
		httplimit.Config{Key: httplimit.ByForwardedIP(proxy), Logger: slog.Default()},
	)
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("GET /goods/{id}", endpoint[productResponse](s.getProduct))
	mux.Handle("POST /goods/{id}/orders", endpoint[order](s.postOrder))
	mux.Handle("GET /orders/{id}", endpoint[order](s.getOrder))
	mux.Handle("POST /orders/{id}/payment", endpoint[order](s.postPayment))
	mux.Handle("GET /visits", endpoint[int64](s.getVisits))
	mux.Handle("POST /visits", endpoint[int64](s.postVisit))
	return middleware(mux), nil
}

type productResponse struct {
	product
	Stock int64 `json:"stock"`
}

func (s *shop) getProduct(ctx context.Context, r *http.Request) (response productResponse, status int, err error) {
	if response.product, err = s.lookupProduct(ctx, r.PathValue("id")); err == nil {
		response.Stock, err = s.getStockCounter(r.PathValue("id")).Get(ctx)
	}
	return response, http.StatusOK, err
}

func (s *shop) postOrder(ctx context.Context, r *http.Request) (order, int, error) {
	customer := cmp.Or(r.URL.Query().Get("customer"), "regular") // a real shop would read this from the authenticated user
	o, isDuplicate, err := s.placeOrder(ctx, getRequestID(r), r.PathValue("id"), customer)
	return o, getCreateStatus(isDuplicate), err
}

func (s *shop) getOrder(ctx context.Context, r *http.Request) (order, int, error) {
	o, err := s.lookupOrder(ctx, r.PathValue("id"))
	return o, http.StatusOK, err
}

func (s *shop) postPayment(ctx context.Context, r *http.Request) (order, int, error) {
	o, err := s.payOrder(ctx, r.PathValue("id"))
	return o, http.StatusOK, err
}

func (s *shop) getVisits(ctx context.Context, _ *http.Request) (int64, int, error) {
	count, err := s.visits.Get(ctx)
	return count, http.StatusOK, err
}

func (s *shop) postVisit(ctx context.Context, r *http.Request) (int64, int, error) {
	count, isDuplicate, err := s.countVisit(ctx, getRequestID(r))
	return count, getCreateStatus(isDuplicate), err
}

// getRequestID returns the idempotency key of r, which nginx keeps when it retries a request.
// Without the header it returns a random ID.
func getRequestID(r *http.Request) string { return cmp.Or(r.Header.Get("X-Request-Id"), rand.Text()) }

func getCreateStatus(isDuplicate bool) int {
	if isDuplicate {
		return http.StatusOK
	}
	return http.StatusCreated
}

// An endpoint returns a JSON response body and a status code, or an error.
type endpoint[T any] func(context.Context, *http.Request) (T, int, error)

func (e endpoint[T]) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	switch body, status, err := e(ctx, r); {
	case err == nil:
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(body) // fails only if the client has disconnected
	case errors.Is(err, errInvalidCustomer), errors.Is(err, engine.ErrTooLarge):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case errors.Is(err, errProductNotFound), errors.Is(err, errOrderNotFound):
		http.Error(w, err.Error(), http.StatusNotFound)
	case errors.Is(err, errSoldOut), errors.Is(err, errCancelled), errors.Is(err, errIDInUse):
		http.Error(w, err.Error(), http.StatusConflict)
	default: // nginx retries on another instance, which is safe even after engine.ErrUnknown
		slog.Warn("request failed", "path", r.URL.Path, "error", err)
		http.Error(w, "try again", http.StatusServiceUnavailable)
	}
}
