package auth

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func readPasswordFrom(t *testing.T, content string) (string, error) {
	path := filepath.Join(t.TempDir(), "password")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	password, err := ReadPassword(path)
	return string(password), err
}

func TestReadPassword(t *testing.T) {
	for content, expected := range map[string]string{
		"x": "x", "123456\n": "123456", "\ufeff pä ss\r\n\r\n": "pä ss", "\xff\xfe1\x00\xe4\x00\r\x00\n\x00": "1ä",
	} {
		password, err := readPasswordFrom(t, content)
		require.NoError(t, err, "%q", content)
		assert.Equal(t, expected, password)
	}
}

func TestReadPasswordRejectsInvalidContent(t *testing.T) {
	for content, expected := range map[string]string{
		" \r\n":                          "is empty",
		"# comment\nhunter2\n":           "more than one line",
		"hunter2\xe4":                    "not UTF-8",
		"h\x00u\x00":                     "not UTF-8",
		strings.Repeat("hunter2", 10000): "longer than",
	} {
		_, err := readPasswordFrom(t, content)
		require.ErrorContains(t, err, expected)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
