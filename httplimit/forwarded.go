package httplimit

import (
	"iter"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// ByForwardedIP returns a key function like [ByIP] for a server behind trusted proxies, which are
// on the given networks or on a Unix socket. It reads X-Forwarded-For from right to left only while
// the sender is a trusted proxy, so a client cannot choose its key. If an entry is not an IP
// address, the key is that of the proxy that forwarded it.
//
// Without X-Forwarded-For it reads Forwarded, and without that X-Real-IP. Each proxy must set or
// append to one of the three headers, and remove the headers that precede it in this order.
func ByForwardedIP(proxies ...netip.Prefix) func(*http.Request) string {
	proxies = slices.Clone(proxies)
	isProxy := func(ip netip.Addr) bool {
		return slices.ContainsFunc(proxies, func(network netip.Prefix) bool {
			return network.Contains(ip) || network.Addr().Is4In6() && network.Contains(netip.AddrFrom16(ip.As16()))
		})
	}
	return func(r *http.Request) string {
		sender, isIP := parseIP(r.RemoteAddr)
		if isIP && !isProxy(sender) || !isIP && !isFromUnixSocket(r) {
			return ByIP(r)
		}
		for hop := range listHops(r.Header) {
			if isUnixPeer(hop) {
				continue
			}
			hopIP, ok := parseIP(hop)
			if !ok {
				break
			}
			if sender = hopIP; !isProxy(sender) {
				break
			}
		}
		if !sender.IsValid() {
			return r.RemoteAddr
		}
		return formatIPKey(sender)
	}
}

// isFromUnixSocket also accepts the RemoteAddr of an unnamed socket, which is "@" on
// Linux and empty on other systems.
func isFromUnixSocket(r *http.Request) bool {
	_, isUnix := r.Context().Value(http.LocalAddrContextKey).(*net.UnixAddr)
	return isUnix || r.RemoteAddr == "@" || r.RemoteAddr == ""
}

// isUnixPeer reports whether hop is how nginx or a Go proxy writes a peer on a Unix socket.
func isUnixPeer(hop string) bool { return hop == "@" || strings.HasPrefix(hop, "unix:") }

// listHops yields the forwarded addresses, starting with the one nearest to the server.
func listHops(header http.Header) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, name := range []string{"X-Forwarded-For", "Forwarded", "X-Real-Ip"} {
			if len(header[name]) == 0 {
				continue
			}
			for element := range splitBackward(strings.Join(header[name], ","), ',') {
				if name == "Forwarded" {
					element = findForParameter(element)
				}
				if !yield(strings.Trim(element, `"`)) {
					break
				}
			}
			return
		}
	}
}

// findForParameter returns the "for" value of an element of Forwarded (RFC 7239), or "".
func findForParameter(element string) string {
	for parameter := range splitBackward(element, ';') {
		if name, value, _ := strings.Cut(parameter, "="); strings.EqualFold(name, "for") {
			return value
		}
	}
	return ""
}

// splitBackward yields the trimmed parts of text from last to first, and ignores a
// separator in a quoted string. In that direction an unbalanced quote from a client
// cannot affect the parts that proxies appended.
func splitBackward(text string, separator byte) iter.Seq[string] {
	return func(yield func(string) bool) {
		end, quoted := len(text), false
		for i := end - 1; i >= 0; i-- {
			switch {
			case text[i] == '"' && (!quoted || !strings.HasSuffix(text[:i], `\`)):
				quoted = !quoted
			case text[i] == separator && !quoted:
				if !yield(strings.TrimSpace(text[i+1 : end])) {
					return
				}
				end = i
			}
		}
		yield(strings.TrimSpace(text[:end]))
	}
}
