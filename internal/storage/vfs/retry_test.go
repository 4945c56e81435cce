package vfs

import (
	"errors"
	"io/fs"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestRetryWhileInUse(t *testing.T) {
	errInUse := errors.New("in use")
	for name, c := range map[string]struct {
		err             error
		failFor         time.Duration
		expectedErr     error
		expectedElapsed time.Duration
	}{
		"briefly in use": {errInUse, 300 * time.Millisecond, nil, 300 * time.Millisecond},
		"always in use":  {errInUse, time.Hour, errInUse, inUseTimeout},
		"another error":  {fs.ErrNotExist, time.Hour, fs.ErrNotExist, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			err := retryWhileInUse(func(err error) bool { return errors.Is(err, errInUse) }, func() error {
				if time.Since(start) < c.failFor {
					return c.err
				}
				return nil
			})
			assert.Equal(t, c.expectedErr, err, name)
			assert.InDelta(t, c.expectedElapsed, time.Since(start), float64(maxInUseInterval), name)
		})
	}
}
