package resp_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
)

type recordedCase struct {
	Name  string
	Steps []struct {
		Connection string `json:"on"`
		Raw        string
		Send, Scan []string
		Sleep      int
		Expected   any `json:"want"`
	}
}

func loadRecordedCases(t *testing.T) []recordedCase {
	paths, err := filepath.Glob("testdata/*.jsonl")
	require.NoError(t, err)
	var cases []recordedCase
	for _, path := range paths {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		decoder := json.NewDecoder(strings.NewReader(string(data)))
		for decoder.UseNumber(); decoder.More(); {
			var c recordedCase
			require.NoError(t, decoder.Decode(&c), path)
			cases = append(cases, c)
		}
	}
	require.Greater(t, len(cases), 100)
	return cases
}

func TestRecordedCases(t *testing.T) {
	cases := loadRecordedCases(t)
	runInEachMode(t, 0, func(t *testing.T, s testServer, _ *engine.Engine) {
		cleanupClient := s.dial()
		for _, c := range cases {
			cleanupClient.expectTranscript("FLUSHALL => +OK\nSCRIPT FLUSH => +OK\nCONFIG SET notify-keyspace-events Ex => +OK")
			replayCase(t, s, c)
			time.Sleep(10 * time.Millisecond)
			cleanupClient.expectTranscript("PUBSUB CHANNELS => []\nPUBSUB NUMPAT => 0")
		}
	})
}

func replayCase(t *testing.T, s testServer, recorded recordedCase) {
	clients := map[string]*client{}
	for i, step := range recorded.Steps {
		if step.Sleep > 0 {
			time.Sleep(time.Duration(step.Sleep) * time.Millisecond)
			continue
		}
		connName := strings.TrimPrefix(step.Connection, "a")
		if clients[connName] == nil {
			clients[connName] = s.dial()
			defer clients[connName].Close()
		}
		var actual any
		switch c := clients[connName]; {
		case step.Send != nil:
			actual = c.runCommand(encodeAllLatin1(step.Send)...)
		case step.Scan != nil:
			actual = c.scanAll(step.Scan, func() {})
		default:
			if step.Raw != "" {
				c.write(encodeLatin1(step.Raw))
			}
			actual = c.readReply()
		}
		if !matchReply(step.Expected, actual) {
			t.Errorf("%s, step %d %q: expected %v, actual %v", recorded.Name, i+1, step.Send, step.Expected, actual)
			return
		}
	}
}

// scanAll repeats the SCAN or HSCAN in argv until the cursor is 0, and calls afterPage between
// pages.
func (c *client) scanAll(argv []string, afterPage func()) any {
	argv, cursor := slices.Clone(argv), 1
	if argv[0] == "HSCAN" {
		cursor = 2
	}
	items := []any{}
	for {
		actual := c.runCommand(argv...)
		page, ok := actual.([]any)
		if !ok {
			return actual
		}
		items = append(items, page[1].([]any)...)
		if argv[cursor] = page[0].(string)[1:]; argv[cursor] == "0" {
			return items
		}
		afterPage()
	}
}

func encodeLatin1(text string) string {
	var bytes []byte
	for _, r := range text {
		bytes = append(bytes, byte(r))
	}
	return string(bytes)
}

func encodeAllLatin1(texts []string) (bytes []string) {
	for _, text := range texts {
		bytes = append(bytes, encodeLatin1(text))
	}
	return bytes
}

func matchReply(expected, actual any) bool {
	text, _ := actual.(string)
	switch expected := expected.(type) {
	case json.Number:
		n, ok := actual.(int64)
		return ok && expected.String() == fmt.Sprint(n)
	case string:
		return text == encodeLatin1(expected) || expected[0] == '-' && strings.HasPrefix(text, expected+" ")
	case []any:
		items, ok := actual.([]any)
		return ok && slices.EqualFunc(expected, items, matchReply)
	case map[string]any:
		for operator, operand := range expected {
			return matchOperator(operator, operand, actual)
		}
	}
	return false
}

func matchOperator(operator string, operand, actual any) bool {
	expectedItems, _ := operand.([]any)
	switch operator {
	case "prefix":
		text, _ := actual.(string)
		return strings.HasPrefix(text, operand.(string))
	case "between":
		n, ok := actual.(int64)
		low, _ := expectedItems[0].(json.Number).Int64()
		high, _ := expectedItems[1].(json.Number).Int64()
		return ok && low <= n && n <= high
	case "push", "map", "set", "map-has":
		typed, _ := actual.(map[string]any)
		if actual = typed[strings.TrimSuffix(operator, "-has")]; operator == "push" {
			return matchReply(operand, actual)
		}
	}
	items, ok := actual.([]any)
	if items = slices.Clone(items); operator == "pairs" {
		items = groupPairs(items)
	}
	for _, expected := range expectedItems {
		i := slices.IndexFunc(items, func(item any) bool { return matchReply(expected, item) })
		if i < 0 {
			return false
		}
		items = slices.Delete(items, i, i+1)
	}
	return ok && (len(items) == 0 || strings.HasSuffix(operator, "has"))
}
