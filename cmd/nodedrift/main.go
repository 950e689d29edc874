// Command nodedrift shows, explains and gates Karpenter's drift. Installed as kubectl-nodedrift it
// is also a kubectl plugin.
package main

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/nodedrift/nodedrift/internal/cli"
)

func main() {
	delayFirstCollection()
	os.Exit(cli.Run(context.Background(), os.Args, os.Stdin, os.Stdout, os.Stderr))
}

// delayFirstCollection lets the heap reach some 50 MiB. Nearly all that a command allocates until then
// is the cluster, which stays, so collecting at every doubling on the way would free nothing.
func delayFirstCollection() {
	usual := debug.SetGCPercent(1000)
	runtime.AddCleanup(new([64]byte), func(percent int) { debug.SetGCPercent(percent) }, usual)
}
