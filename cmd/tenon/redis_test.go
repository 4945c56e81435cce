//go:build unix

package main

import (
	"bufio"
	"fmt"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryNodeOfClusterRunsScripts(t *testing.T) {
	t.Parallel()
	p := startTenon(t, "cluster")
	p.waitForOutput("Ctrl-C stops the nodes")
	ports := p.waitForOutput(`redis://(\S+)`)
	require.Len(t, ports, 3)
	for i, port := range ports {
		conn, err := net.Dial("tcp", port[1])
		require.NoError(t, err)
		defer conn.Close()
		fmt.Fprintln(conn, `EVAL "return redis.call('INCR', KEYS[1])" 1 visits`)
		line, err := bufio.NewReader(conn).ReadString('\n')
		require.NoError(t, err)
		require.Equal(t, fmt.Sprintf(":%d\r\n", i+1), line)
	}
}
