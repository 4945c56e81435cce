// Shop is a small HTTP service on Tenon. Each instance embeds a member of the
// cluster, so three copies of this program are the whole system.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenon/tenon/client"
	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/raftstore"
)

// sessionTimeout bounds how long a crashed instance keeps a lock.
const sessionTimeout = 5 * time.Second

type options struct {
	id, dataDir  string
	remote       bool
	peers        map[string]string
	httpAddr     netip.AddrPort
	trustedProxy netip.Prefix
	requestLimit int64
}

func parseFlags() (o options) {
	flag.StringVar(&o.id, "id", "", "run only this member of -peers instead of all members")
	flag.BoolVar(&o.remote, "remote", false, "run one stateless instance, as a client of -peers")
	flag.StringVar(&o.dataDir, "data", "shop-data", "the parent `directory` of the members' data directories")
	flag.TextVar(&o.httpAddr, "http", netip.MustParseAddrPort("127.0.0.1:8081"), "the HTTP listen `address`; further instances use consecutive ports")
	flag.TextVar(&o.trustedProxy, "proxy", netip.MustParsePrefix("127.0.0.1/32"), "the `network` whose X-Forwarded-For header is trusted")
	flag.Int64Var(&o.requestLimit, "limit", 20, "maximum requests per IP address in 10 s")
	peers := flag.String("peers", "n1=127.0.0.1:7421,n2=127.0.0.1:7422,n3=127.0.0.1:7423", "the members, as `ID=ADDR,...`")
	flag.Parse()

	o.peers = map[string]string{}
	for peer := range strings.SplitSeq(*peers, ",") {
		id, addr, ok := strings.Cut(peer, "=")
		if !ok {
			log.Fatalf("invalid -peers entry %q: expected ID=ADDR", peer)
		}
		o.peers[id] = addr
	}
	if flag.NArg() > 0 || o.remote && o.id != "" {
		log.Fatal("positional arguments are not accepted, and -id and -remote are mutually exclusive")
	}
	return o
}

func main() {
	if err := run(parseFlags()); err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

func run(o options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	switch {
	case o.remote:
		e, err := client.Dial(ctx, client.Config{
			Addrs: slices.Collect(maps.Values(o.peers)), SessionTimeout: sessionTimeout, Logger: slog.Default(),
		})
		if err != nil {
			return err
		}
		defer e.Close()
		return serve(ctx, e, o)

	case o.id != "":
		log.SetPrefix(o.id + " ")
		node, err := raftstore.Open(ctx, raftstore.Config{
			Dir: filepath.Join(o.dataDir, o.id), ID: o.id, Peers: o.peers, SessionTimeout: sessionTimeout, Logger: slog.Default(),
		})
		if err != nil {
			return err
		}
		defer node.Close()
		return serve(ctx, node.Engine(), o)
	}
	return launchMembers(ctx, o)
}

// serve runs one instance until ctx is done or e fails.
func serve(ctx context.Context, e *engine.Engine, o options) error {
	s, err := openShop(ctx, e, newCatalog())
	if err != nil {
		return fmt.Errorf("cannot open the shop: %w", err)
	}
	handler, err := s.newHandler(o.requestLimit, o.trustedProxy)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", o.httpAddr.String())
	if err != nil {
		return err
	}
	log.Printf("process %d serves http://%s", os.Getpid(), listener.Addr())

	server := &http.Server{Handler: handler, ReadTimeout: requestTimeout, IdleTimeout: 2 * time.Minute}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.cancelUnpaidOrders(ctx) })
	group.Go(func() error {
		<-ctx.Done()
		return server.Shutdown(context.Background()) // requestTimeout bounds each request
	})
	group.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	return group.Wait()
}
