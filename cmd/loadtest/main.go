// Loadtest load-tests Databricks Model Serving endpoints and AI Search indexes, and says how to size them.
package main

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/loadtest/loadtest/internal/cli"
)

func main() {
	// Listening for a signal would undo nohup, and the shell's shielding of a background job from Ctrl-C.
	optional := slices.DeleteFunc([]os.Signal{os.Interrupt, syscall.SIGHUP}, signal.Ignored)
	ctx, stop := signal.NotifyContext(context.Background(), append(optional, syscall.SIGTERM)...)
	// The first signal asks for a report, and a later one kills. One that follows
	// at once is the same request: timeout(1) sends two. A terminal that closes is never in a hurry.
	context.AfterFunc(ctx, func() {
		signal.Ignore(syscall.SIGHUP)
		time.AfterFunc(time.Second, stop)
	})
	// A reader that has gone away, such as head, must not cost the saved run.
	signal.Ignore(syscall.SIGPIPE)
	os.Exit(cli.Main(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
