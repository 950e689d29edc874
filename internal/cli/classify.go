package cli

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/nodedrift/nodedrift/internal/source"
	"github.com/nodedrift/nodedrift/interruption"
)

func (a *app) classifyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "classify [FILE]",
		Short: "Turn interruption messages into one JSON line for each affected instance",
		Long: `Read interruption messages from a file or standard input, one JSON value after another, and
print one JSON line for each affected instance. A message of another kind prints nothing.

It understands EventBridge and Auto Scaling messages, bare or inside SQS or SNS, the EC2 metadata
documents and Azure's Scheduled Events. It never reads a queue or a metadata address itself.`,
		Example: "  nodedrift classify message.json",
		Args:    cobra.MaximumNArgs(1),
		PreRunE: a.accepts(formatJSON),
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 || args[0] == "-" {
				return a.classify("standard input", a.stdin)
			}
			file, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer func() { _ = file.Close() }()
			return a.classify(args[0], file)
		},
	}
}

// classify answers each message as it arrives, so that it can sit at the end of a pipe.
func (a *app) classify(name string, r io.Reader) error {
	text := bufio.NewReader(source.Text(r))
	limited := &io.LimitedReader{R: text}
	decoder := json.NewDecoder(limited)
	// One metadata document is a bare word, such as Terminated.
	first, _ := text.Peek(1)
	word := len(first) == 1 && first[0] >= 'A' && first[0] <= 'Z'

	var failures []error
	for n := 1; ; n++ {
		limited.N = interruption.MaxMessageSize + 1
		var message json.RawMessage
		var err error
		if word && n == 1 {
			message, err = io.ReadAll(limited)
		} else {
			err = decoder.Decode(&message)
		}
		switch {
		case limited.N == 0:
			err = fmt.Errorf("it is larger than the limit of %d MiB", interruption.MaxMessageSize>>20)
		case errors.Is(err, io.EOF) && n == 1:
			return fmt.Errorf("%s holds no message", name)
		case errors.Is(err, io.EOF):
			return errors.Join(failures...)
		case err != nil:
			err = fmt.Errorf("it is not JSON, or is cut short: %w", err)
		}
		if err != nil {
			return errors.Join(append(failures, fmt.Errorf("%s, message %d: %w", name, n, err))...)
		}

		notices, err := interruption.Parse(message)
		if err != nil {
			failures = append(failures, fmt.Errorf("%s, message %d: %w", name, n, err))
		} else if len(notices) == 0 {
			fmt.Fprintf(a.stderr, "message %d is not an interruption\n", n)
		}
		for _, notice := range notices {
			if err := writeJSON(a.stdout, notice, ""); err != nil {
				return err
			}
		}
	}
}
