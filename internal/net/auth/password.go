package auth

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxPasswordBytes keeps a password within what the Redis and HTTP ports read
// from a client that has not authenticated.
const maxPasswordBytes = 8 << 10

// ReadPassword returns the one line of text in the file at path, without the
// white space around it. The file is UTF-8, or UTF-16 with a byte-order mark.
func ReadPassword(path string) (Secret, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), 2*maxPasswordBytes))
	if err != nil {
		return "", err
	}
	password := strings.TrimSpace(string(data))
	switch {
	case password == "":
		return "", fmt.Errorf("%s is empty", path)
	case len(password) > maxPasswordBytes:
		return "", fmt.Errorf("%s is longer than %d bytes", path, maxPasswordBytes)
	case strings.ContainsRune(password, utf8.RuneError) || strings.ContainsRune(password, 0):
		return "", fmt.Errorf("%s is not UTF-8 text; save it as UTF-8", path)
	case strings.ContainsAny(password, "\r\n"):
		return "", fmt.Errorf("%s has more than one line; it must contain only the password", path)
	}
	return Secret(password), nil
}
