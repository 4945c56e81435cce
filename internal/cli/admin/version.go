package admin

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/tenon/tenon/internal/cli/console"
)

// PrintVersion prints the module version from the binary's build info, with the Go version and
// platform.
func PrintVersion(out console.Printer) error {
	version := "(devel)"
	if build, ok := debug.ReadBuildInfo(); ok {
		version = cmp.Or(build.Main.Version, version)
	}
	platform := runtime.GOOS + "/" + runtime.GOARCH
	return out.Print(console.Object{"version": version, "go": runtime.Version(), "platform": platform},
		"tenon "+version+" "+runtime.Version()+" "+platform)
}
