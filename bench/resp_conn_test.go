package bench

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
)

// commandArgs holds the name and arguments of a Redis command.
type commandArgs []string

// A respConn is a raw RESP connection. It preserves the type of each reply, which client libraries
// hide. It is not safe for concurrent use.
type respConn struct {
	net.Conn
	reader *bufio.Reader
}

func dialRESP(addr string) (respConn, error) {
	conn, err := net.Dial("tcp", addr)
	return respConn{conn, bufio.NewReader(conn)}, err
}

// send sends commands with one write, and returns their replies as text.
func (c respConn) send(commands ...commandArgs) ([]string, error) {
	var out []byte
	for _, command := range commands {
		out = fmt.Appendf(out, "*%d\r\n", len(command))
		for _, arg := range command {
			out = fmt.Appendf(out, "$%d\r\n%s\r\n", len(arg), arg)
		}
	}
	_ = c.SetDeadline(time.Now().Add(waitTimeout)) // If this fails, so does the write.
	if _, err := c.Write(out); err != nil {
		return nil, err
	}
	return c.readReplies(len(commands))
}

func (c respConn) readReplies(n int) (replies []string, err error) {
	replies = make([]string, n)
	for i := 0; i < n && err == nil; i++ {
		replies[i], err = c.readReply()
	}
	return replies, err
}

// readReply reads one reply. It keeps only the code of an error, and sorts the entries of a map.
func (c respConn) readReply() (string, error) {
	line, err := c.reader.ReadString('\n')
	if err != nil {
		return "", err
	}
	line = strings.TrimSuffix(line, "\r\n")
	n, _ := strconv.Atoi(line[1:]) // Only the types below have a length.
	switch kind := line[:1]; {
	case kind == "-":
		return strings.Fields(line)[0], nil
	case n < 0:
	case kind == "$" || kind == "=":
		text := make([]byte, n+2)
		_, err := io.ReadFull(c.reader, text)
		return kind + strconv.Quote(string(text[:n])), err
	case kind == "*" || kind == "~":
		items, err := c.readReplies(n)
		return fmt.Sprint(kind, items), err
	case kind == "%":
		items, err := c.readReplies(2 * n)
		return fmt.Sprint(kind, slices.SortedFunc(slices.Chunk(items, 2), slices.Compare)), err
	}
	return line, nil
}
