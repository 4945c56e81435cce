package httplimit

import (
	"net"
	"net/http"
	"net/netip"
	"strings"
)

// ByIP returns the IP address in r.RemoteAddr as the limiter key. An IPv6 address maps to its /64
// prefix, because one client usually controls the whole prefix. A NAT64, 6to4 or Teredo address
// maps to the IPv4 address that it embeds.
func ByIP(r *http.Request) string {
	if ip, ok := parseIP(r.RemoteAddr); ok {
		return formatIPKey(ip)
	}
	return r.RemoteAddr
}

// The IPv6 prefixes whose addresses embed the IPv4 address of a client.
var (
	nat64Prefix          = netip.MustParsePrefix("64:ff9b::/96")    // RFC 6052
	localNAT64Prefix     = netip.MustParsePrefix("64:ff9b:1::/48")  // RFC 8215
	ipv4CompatiblePrefix = netip.MustParsePrefix("::/96")           // RFC 4291
	ipv4TranslatedPrefix = netip.MustParsePrefix("::ffff:0:0:0/96") // RFC 2765
	sixToFourPrefix      = netip.MustParsePrefix("2002::/16")       // RFC 3056
	teredoPrefix         = netip.MustParsePrefix("2001::/32")       // RFC 4380
)

func formatIPKey(ip netip.Addr) string {
	bytes := ip.As16()
	switch {
	case ip.Is4(), ip.IsLoopback():
	case localNAT64Prefix.Contains(ip): // the operator chooses the offset of the IPv4 address
	case nat64Prefix.Contains(ip), ipv4CompatiblePrefix.Contains(ip), ipv4TranslatedPrefix.Contains(ip):
		ip = netip.AddrFrom4([4]byte(bytes[12:]))
	case sixToFourPrefix.Contains(ip):
		ip = netip.AddrFrom4([4]byte(bytes[2:]))
	case teredoPrefix.Contains(ip):
		ip = netip.AddrFrom4([4]byte{^bytes[12], ^bytes[13], ^bytes[14], ^bytes[15]})
	default:
		return netip.PrefixFrom(ip, 64).Masked().String()
	}
	return ip.String()
}

// parseIP parses an IP address with an optional port and optional brackets.
func parseIP(text string) (netip.Addr, bool) {
	host, _, err := net.SplitHostPort(text)
	if err != nil {
		host = strings.TrimSuffix(strings.TrimPrefix(text, "["), "]")
	}
	ip, err := netip.ParseAddr(host)
	if withoutPort, _, found := strings.CutLast(host, ":"); err != nil && found {
		ip, err = netip.ParseAddr(withoutPort) // IPv6 with a port and no brackets
	}
	return ip.Unmap().WithZone(""), err == nil
}
