package main

import (
	"context"
	"errors"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/tenon/tenon/internal/cli/demo"
)

// valueMarker is put before a negative number, which kong would otherwise parse as
// a short flag, and popValue removes it. No real argument contains a NUL byte.
const valueMarker = "\x00"

var negativeNumber = regexp.MustCompile(`^-\.?\d`)

// parseArgs fills target from args and the environment, and returns the selected command.
func parseArgs(ctx context.Context, target *commands, args []string) (*kong.Context, error) {
	markedArgs := slices.Clone(args)
	for i, arg := range markedArgs {
		if negativeNumber.MatchString(arg) {
			markedArgs[i] = valueMarker + arg
		}
	}
	command, err := newParser(ctx, target).Parse(markedArgs)
	if err != nil {
		return nil, errors.New(strings.ReplaceAll(err.Error(), valueMarker, ""))
	}
	return command, nil
}

func newParser(ctx context.Context, target *commands) *kong.Kong {
	return kong.Must(target, append(getMappers(),
		kong.Name("tenon"),
		kong.Description(helpDescription),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true, WrapUpperBound: 100}),
		kong.DefaultEnvars("TENON"),
		kong.PostBuild(ignoreEmptyVariables),
		kong.Vars{"data": defaultDataDir, "listen": defaultListen, "scenarios": strings.Join(demo.Names(), ", ")},
		kong.BindTo(ctx, (*context.Context)(nil)),
	)...)
}

// ignoreEmptyVariables treats an empty environment variable as unset, unless its
// flag has the tag allowempty.
func ignoreEmptyVariables(parser *kong.Kong) error {
	return kong.Visit(parser.Model, func(node kong.Visitable, next kong.Next) error {
		if flag, ok := node.(*kong.Flag); ok && !flag.Tag.Has("allowempty") {
			flag.Tag.Envs = slices.DeleteFunc(flag.Tag.Envs, func(name string) bool {
				value, isSet := os.LookupEnv(name)
				return isSet && value == ""
			})
		}
		return next(nil)
	})
}

// Validate marks a flag that is false or empty as unset. kong calls it before it checks the `xor`
// and `and` tags, which would otherwise count such a flag.
func (*commands) Validate(parsed *kong.Context) error {
	for _, flag := range parsed.Flags() {
		if kind := flag.Target.Kind(); (kind == reflect.Bool || kind == reflect.String) && flag.Target.IsZero() || kind == reflect.Map && flag.Target.Len() == 0 {
			flag.Set = false
		}
	}
	return nil
}
