package resp_test

import (
	"testing"
	"time"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/resp"
)

// The expected replies in the transcripts were recorded from Redis 8.

func TestHStrLen(t *testing.T) {
	runInEachMode(t, 0, func(_ *testing.T, s testServer, _ *engine.Engine) {
		s.dial().expectTranscript(`
			HSET h f hello empty "" "" abc utf8 "\xc3\xa9" => 4
			HSTRLEN h f => 5
			HSTRLEN h empty => 0
			HSTRLEN h "" => 3
			HSTRLEN h utf8 => 2
			HSTRLEN h missing => 0
			HSTRLEN missing f => 0
			HSTRLEN h => -ERR wrong number of arguments for 'hstrlen' command
			SET s 1 => +OK
			HSTRLEN s f => -WRONGTYPE Operation against a key holding the wrong kind of value
			MULTI => +OK
			HSET h f hi => +QUEUED
			HSTRLEN h f => +QUEUED
			HSTRLEN s f => +QUEUED
			EXEC => [0 2 -WRONGTYPE Operation against a key holding the wrong kind of value]
			EVAL_RO "return redis.call('HSTRLEN','h','f')" 0 => 2`)
	})
}

func TestHIncrByFloat(t *testing.T) {
	runInEachMode(t, 0, func(_ *testing.T, s testServer, _ *engine.Engine) {
		s.dial().expectTranscript(`
			HINCRBYFLOAT h f 10.5 => $10.5
			HINCRBYFLOAT h f 0.1 => $10.6
			HINCRBYFLOAT h f -5 => $5.6
			HINCRBYFLOAT h "" 5.0e3 => $5000
			HINCRBYFLOAT h "" 2.0e2 => $5200
			HINCRBY h "" 1 => 5201
			HINCRBYFLOAT h zero -0 => $0
			HINCRBYFLOAT h small 1e-18 => $0
			HINCRBYFLOAT h large 1e20 => $100000000000000000000
			HINCRBYFLOAT h f x => -ERR value is not a valid float
			HINCRBYFLOAT h f "" => -ERR value is not a valid float
			HINCRBYFLOAT h f " 1" => -ERR value is not a valid float
			HINCRBYFLOAT h f nan => -ERR value is not a valid float
			HINCRBYFLOAT h f inf => -ERR value is NaN or Infinity
			HINCRBYFLOAT h f 1e5000 => -ERR value is not a valid float
			HINCRBYFLOAT missing f -inf => -ERR value is NaN or Infinity
			HINCRBYFLOAT missing f x => -ERR value is not a valid float
			EXISTS missing => 0
			HSET h text abc empty "" infinite inf maximum 1e4932 => 4
			HINCRBYFLOAT h text 1 => -ERR hash value is not a float
			HINCRBYFLOAT h text x => -ERR value is not a valid float
			HINCRBYFLOAT h text inf => -ERR value is NaN or Infinity
			HINCRBYFLOAT h empty 1 => -ERR hash value is not a float
			HINCRBYFLOAT h infinite 1 => -ERR increment would produce NaN or Infinity
			HINCRBYFLOAT h maximum 1e4932 => -ERR increment would produce NaN or Infinity
			HINCRBYFLOAT h f => -ERR wrong number of arguments for 'hincrbyfloat' command
			SET s 1 => +OK
			HINCRBYFLOAT s f 1 => -WRONGTYPE Operation against a key holding the wrong kind of value
			HINCRBYFLOAT s f x => -ERR value is not a valid float
			HINCRBYFLOAT s f inf => -ERR value is NaN or Infinity
			HEXPIRE h 1000 FIELDS 1 f => [1]
			EXPIRE h 2000 => 1
			HINCRBYFLOAT h f 1 => $6.6
			HPERSIST h FIELDS 2 f zero => [1 -1]
			PERSIST h => 1
			MULTI => +OK
			HINCRBYFLOAT h f 0.4 => +QUEUED
			HINCRBYFLOAT h text 1 => +QUEUED
			HINCRBYFLOAT h f x => +QUEUED
			HGET h f => +QUEUED
			EXEC => [$7 -ERR hash value is not a float -ERR value is not a valid float $7]
			EVAL "redis.call('HINCRBYFLOAT','h','f',0.25) return redis.call('HINCRBYFLOAT','h','f',0.25)" 0 => $7.5
			EVAL "return redis.pcall('HINCRBYFLOAT','h','text',1)" 0 => -ERR hash value is not a float
			EVAL_RO "return redis.call('HINCRBYFLOAT','h','f',1)" 0 => -ERR Write commands are not allowed from read-only scripts.
			HGET h f => $7.5`)
	})
}

func TestHIncrByFloatKeepsExpiryAndIgnoresExpiredValue(t *testing.T) {
	runInMemory(t, resp.Config{}, func(_ *testing.T, s testServer) {
		c := s.dial()
		c.expectTranscript(`
			HSET h f 1 other 1 => 2
			HEXPIRE h 10 FIELDS 1 f => [1]`)
		time.Sleep(4 * time.Second)
		c.expectTranscript(`
			HINCRBYFLOAT h f 0.5 => $1.5
			EVAL "return redis.call('HINCRBYFLOAT','h','f',0.5)" 0 => $2
			HTTL h FIELDS 1 f => [6]`)
		time.Sleep(7 * time.Second)
		c.expectTranscript(`
			HINCRBYFLOAT h f 0.5 => $0.5
			HTTL h FIELDS 1 f => [-1]`)
	})
}
