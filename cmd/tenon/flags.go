package main

import (
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/tenon/tenon/client"
	"github.com/tenon/tenon/internal/cli/admin"
	"github.com/tenon/tenon/internal/cli/console"
	"github.com/tenon/tenon/internal/server"
)

type outputFlags struct {
	JSON bool `help:"Print each result as a line of JSON."`
}

func (f outputFlags) newPrinter() console.Printer {
	return console.Printer{Out: os.Stdout, JSON: f.JSON}
}

type logFlags struct {
	LogFormat string     `group:"Logs:" enum:"text,json" default:"text" placeholder:"text|json" help:"The format of the log on standard error. Default: ${default}."`
	LogLevel  slog.Level `group:"Logs:" default:"info" placeholder:"LEVEL" help:"One of debug, info, warn and error. Default: ${default}."`
}

func (f logFlags) newLogger() *slog.Logger {
	options := &slog.HandlerOptions{Level: f.LogLevel}
	if f.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}

// credentialFlags are all file paths, so that no secret appears in the process list.
type credentialFlags struct {
	SecretFile string `group:"Security:" placeholder:"FILE" help:"A file with the cluster's secret. Generate one with: openssl rand -hex 32"`
	TLSCert    string `group:"Security:" placeholder:"FILE" and:"tls" help:"A TLS certificate, in PEM. Members and Go clients then authenticate with certificates instead of the secret."`
	TLSKey     string `group:"Security:" placeholder:"FILE" and:"tls" help:"The private key of --tls-cert, in PEM."`
	TLSCA      string `group:"Security:" placeholder:"FILE" and:"tls" name:"tls-ca" help:"The certificate of the CA that signs member and client certificates."`
}

func (f credentialFlags) getFiles() server.CredentialFiles {
	return server.CredentialFiles{Secret: f.SecretFile, Cert: f.TLSCert, Key: f.TLSKey, CA: f.TLSCA}
}

// passwordFlags are the flags of commands that listen on the Redis and HTTP ports.
type passwordFlags struct {
	PasswordFile string `group:"Security:" placeholder:"FILE" help:"A file with the password of the Redis and HTTP ports."`
}

// remoteFlags are the flags of commands that connect to a running cluster.
type remoteFlags struct {
	Addr    addressList   `default:"${listen}" placeholder:"ADDR" help:"The --listen address of one or more nodes. Default: ${listen}."`
	Timeout time.Duration `default:"10s" positive:"" placeholder:"TIME" help:"Fail if the cluster does not respond for this long. Default: ${default}."`
	outputFlags
	credentialFlags
}

// ProvideRemote is called by kong to supply the *admin.Remote parameter of a Run method.
func (f *remoteFlags) ProvideRemote() (*admin.Remote, error) {
	credentials, err := f.getFiles().Read()
	secret, tlsConfig := credentials.GetMemberAuth()
	return &admin.Remote{Printer: f.newPrinter(), Config: client.Config{Addrs: f.Addr, Secret: secret, TLS: tlsConfig}, Timeout: f.Timeout}, err
}

// peerMap is a flag of the form ID=ADDR,... Repeated flags are merged.
type peerMap map[string]string

func (p *peerMap) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		return nil
	}
	if *p == nil {
		*p = peerMap{}
	}
	for entry := range strings.SplitSeq(string(text), ",") {
		id, addr, _ := strings.Cut(entry, "=")
		id, addr = strings.TrimSpace(id), strings.TrimSpace(addr)
		if id == "" || addr == "" {
			return fmt.Errorf("entry %q is not ID=ADDR, such as n1=127.0.0.1:7421", entry)
		}
		if _, repeated := (*p)[id]; repeated {
			return fmt.Errorf("entry %q repeats the ID %s; list each member once", entry, id)
		}
		(*p)[id] = addr
	}
	return nil
}
