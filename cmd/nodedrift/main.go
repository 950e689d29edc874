// Command nodedrift shows, explains and gates Karpenter's drift. Installed as kubectl-nodedrift it
// is also a kubectl plugin.
package main

import (
	"context"
	"os"

	"github.com/nodedrift/nodedrift/internal/cli"
)

func main() {
	os.Exit(cli.Run(context.Background(), os.Args, os.Stdin, os.Stdout, os.Stderr))
}
