package resp_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tenon/tenon/resp"
)

func TestNoStateLeaksBetweenScriptsOrTheirCommands(t *testing.T) {
	runInMemory(t, resp.Config{}, func(_ *testing.T, s testServer) {
		s.dial().expectPipeline(`
			EVAL "redis.call('MSET','a',1,'b',2,'c',3,'d','x') redis.call('SET','e',5) redis.call('SELECT',1)" 0 => nil
			EVAL_RO "return redis.call('MGET','a','d','e')" 0 => [$1 $x $5]
			EVAL "redis.pcall('INCR','d') redis.pcall('HSET','a','f',1) return {redis.call('INCR','a'), redis.call('GET','d')}" 0 => [2 $x]
			MGET a b c d e => [$2 $2 $3 $x $5]`)
	})
}

func TestScriptsAndInfoReportSameVersion(t *testing.T) {
	runInMemory(t, resp.Config{}, func(t *testing.T, s testServer) {
		c := s.dial()
		assert.Contains(t, c.runCommand("INFO", "server"), "redis_version:7.4.0\r")
		c.expectReply(`EVAL "return {redis.REDIS_VERSION, string.format('%06x', redis.REDIS_VERSION_NUM)}" 0`, "[$7.4.0 $070400]")
	})
}
