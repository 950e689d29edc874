package yamljson

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// parse can find several documents, since YAML has more line breaks than "\n".
func parse(text []byte, lineOffset int, limits Limits) ([]*yaml.Node, error) {
	if len(text) > limits.Values && CountValues(text) > limits.Values {
		return nil, &Error{lineOffset + 1, fmt.Errorf(
			"the YAML from here on has more than the limit of %d keys and values in one piece: if it is a List, save it with -o json", limits.Values)}
	}
	var roots []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, syntaxError(err, lineOffset)
		}
		roots = append(roots, document.Content...)
	}
}

// CountValues estimates how many nodes the parser would make, at some hundred bytes each.
func CountValues(text []byte) (count int) {
	for i, c := range text {
		switch spaced := i+1 == len(text) || text[i+1] <= ' '; {
		case c == ',' || c == '[' || c == '{', c == '-' && spaced:
			count++
		case (c == ':' || c == '?') && (spaced || i > 0 && (text[i-1] == '"' || text[i-1] == '\'')):
			count += 2
		}
	}
	return count
}

var parserMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

// syntaxError moves the parser's line number from its text to the whole stream. It quotes nothing of
// the text, which may be part of userData.
func syntaxError(err error, lineOffset int) error {
	parts := parserMessage.FindStringSubmatch(err.Error())
	line, convErr := strconv.Atoi(parts[1])
	if convErr != nil {
		line = 1
	}
	message := parts[2]
	if strings.HasPrefix(message, "unknown anchor") {
		message = "unknown anchor, here or below: look for a value that begins with * and needs quotes"
	}
	hint := map[string]string{
		"found character that cannot start any token":    ": look for a tab in the indentation, a Markdown fence, or a value that needs quotes",
		"mapping values are not allowed in this context": ": look just above for wrong indentation, a // comment, or a colon without a plain space after it",
	}[message]
	return &Error{lineOffset + line, fmt.Errorf("malformed YAML: %.200s%s", message, hint)}
}
