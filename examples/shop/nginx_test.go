//go:build nginx && linux

package main

import (
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/client"
	"github.com/tenon/tenon/engine"
)

func TestBehindNginx(t *testing.T) {
	d := startDeployment(t)

	purchases, killed := d.runLoad("/goods/tea/orders?customer=enterprise", 200, 1000, 10)
	orders := slices.Concat(purchases["201"], purchases["200"])
	require.Len(t, orders, 100)
	require.Len(t, purchases["409"], 900)
	require.Equal(t, formatTeaResponse(0), d.sendRequest(t, http.MethodGet, "/goods/tea"))
	paidIDs, unpaidIDs := orders[:40], orders[40:]
	for _, id := range paidIDs {
		require.Contains(t, d.sendRequest(t, http.MethodPost, "/orders/"+id+"/payment"), `"paid"`)
	}
	d.restartInstance(killed)

	visits, _ := d.runLoad("/visits", 100, 10_000, 1500)
	require.Equal(t, 10_000, len(visits["201"])+len(visits["200"]))
	require.Equal(t, "200 10000", d.sendRequest(t, http.MethodGet, "/visits"))

	// Once the timeout queue is empty, no more stock can be restored.
	e, err := client.Dial(t.Context(), client.Config{Addrs: d.memberAddrs})
	require.NoError(t, err)
	defer e.Close()
	d.waitUntil(func(c *assert.CollectT) {
		counts, err := engine.NewQueue(e, "timeouts", engine.Bytes()).Counts(t.Context())
		require.NoError(c, err)
		require.Zero(c, counts)
	})
	require.Equal(t, formatTeaResponse(len(unpaidIDs)), d.sendRequest(t, http.MethodGet, "/goods/tea"))
	for expected, ids := range map[orderState][]string{paid: paidIDs, cancelled: unpaidIDs} {
		for _, id := range ids {
			require.Contains(t, d.sendRequest(t, http.MethodGet, "/orders/"+id), fmt.Sprintf("%q", expected))
		}
	}
}

// sendRequest sends a request to the remote instance and returns the status code and the body.
func (d *deployment) sendRequest(t *testing.T, method, path string) string {
	r, err := http.NewRequestWithContext(t.Context(), method, "http://"+d.remoteAddr+path, nil)
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(r)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return fmt.Sprint(response.StatusCode, " ", strings.TrimSpace(string(body)))
}

// runLoad sends total POST requests to path with ab, and kills the leader after it has served
// killAfter of them. It returns the request IDs by status code, and the ID of the killed member.
func (d *deployment) runLoad(path string, concurrency, total, killAfter int) (ids map[string][]string, killed string) {
	t := d.t
	killed, pid := d.findLeader()
	ab := exec.CommandContext(t.Context(), "ab", "-q", "-l", "-m", "POST", "-c", fmt.Sprint(concurrency), "-n", fmt.Sprint(total), "http://"+d.nginxAddr+path)
	var report strings.Builder
	ab.Stdout, ab.Stderr = &report, d.output
	require.NoError(t, ab.Start())

	ids = map[string][]string{}
	var responseCount, killedAt, retryCount int
	for n := 1; n <= total; n++ {
		r := d.readLogEntry()
		ids[r.status] = append(ids[r.status], r.id)
		switch index := slices.Index(r.upstreams, d.instanceAddrs[killed]); {
		case index == len(r.upstreams)-1:
			if responseCount++; responseCount == killAfter {
				require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
				killedAt = n
			}
		case index >= 0 && killedAt > 0:
			retryCount++
		}
	}
	require.NoError(t, ab.Wait())
	t.Logf("%s: %s was killed after %d requests, and nginx retried %d on another instance; %d in total were duplicates\n%s",
		path, killed, killedAt, retryCount, len(ids["200"]),
		strings.Join(regexp.MustCompile(`(?m)^(Time taken|Requests per| +50%| +99%| +100%).*\n`).FindAllString(report.String(), -1), ""))

	require.Regexp(t, fmt.Sprintf(`Complete requests: +%d\nFailed requests: +0\n`, total), report.String())
	require.Positive(t, killedAt, "the leader must serve killAfter requests before it is killed")
	require.Positive(t, retryCount, "nginx must retry requests after the kill")
	return ids, killed
}
