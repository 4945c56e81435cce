package protocol

import (
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const testBudgetBytes = 256 << 20

func readAll(source io.Reader) (commands [][]string, peak int, err error) {
	r := Reader{Budget: &BufferBudget{Limit: testBudgetBytes}, Limit: MaxCommandBytes}
	for {
		argv, err := r.ParseCommand()
		if argv != nil {
			commands = append(commands, slices.Clone(argv))
			continue
		}
		if err == nil {
			err = r.Fill(source)
		}
		if peak = max(peak, cap(r.buf)); err != nil {
			return commands, peak, err
		}
	}
}

func TestInlineQuoting(t *testing.T) {
	commands, _, err := readAll(strings.NewReader(`a "b\n\x41\"\xZ" 'c\'\n' d"e f" ""` + "\n"))
	require.ErrorIs(t, err, io.EOF)
	assert.Equal(t, [][]string{{"a", "b\nA\"xZ", `c'\n`, "de f", ""}}, commands)
}

// FuzzReader checks that the result is independent of how input is split into reads, and that the
// buffer size is proportional to the bytes received.
func FuzzReader(f *testing.F) {
	for _, seed := range []string{
		"*2\r\n$3\r\nGET\r\n$0\r\n\r\nPING\n", "*0\r\n*-1\r\n\r\n", "*1\r\n$8000000\r\nab", "*99999999999999999999\r\n",
		"*1\r\n$-1\r\n", "*1\r\n$1\r\nabc", `SET "a\x4" 'b'c` + "\n", "GET / HTTP/1.1\r\n", "*1\r\n:1\r\n",
		"*1\r\n$9000\r\n" + strings.Repeat("x", 9000) + "\r\nPING\n",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		expected, peak, expectedErr := readAll(strings.NewReader(input))
		actual, _, actualErr := readAll(iotest.OneByteReader(strings.NewReader(input)))
		require.Equal(t, expected, actual)
		require.Equal(t, expectedErr, actualErr)
		require.LessOrEqual(t, peak, max(minBufferBytes, 4*len(input)))
		for _, argv := range expected {
			require.NotEmpty(t, argv)
		}
	})
}

func TestEndsBetweenCommandsAtEveryOffset(t *testing.T) {
	commands := []string{"*2\r\n$3\r\nGET\r\n$4\r\n*1\r\n\r\n", "PING\r\n", "*0\r\n", "*1\r\n$0\r\n\r\n"}
	input, boundaries := "", map[int]bool{}
	for _, command := range commands {
		input += command
		boundaries[len(input)] = true
	}
	for parsed := 1; parsed < len(input); parsed++ {
		for end := parsed; end <= len(input); end++ {
			r := Reader{Budget: &BufferBudget{Limit: testBudgetBytes}, Limit: MaxCommandBytes}
			require.NoError(t, r.Fill(strings.NewReader(input[:parsed])))
			for argv, _ := r.ParseCommand(); argv != nil; {
				argv, _ = r.ParseCommand()
			}
			_ = r.Fill(strings.NewReader(input[parsed:end])) // EOF if there is no more
			require.Equal(t, boundaries[end], r.EndsBetweenCommands(), "parsed %d of %d bytes", parsed, end)
		}
	}
}
