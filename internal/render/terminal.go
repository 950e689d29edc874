package render

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Clean makes text safe for a terminal or a CI log: it stays on one line, and holds no control
// sequence, no change of writing direction and no workflow command.
func Clean(s string) string {
	if strings.ContainsFunc(s, unprintable) {
		var out strings.Builder
		for _, r := range s {
			if unprintable(r) {
				out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
			} else {
				out.WriteRune(r)
			}
		}
		s = out.String()
	}
	if strings.HasPrefix(strings.TrimLeft(s, " "), "::") {
		s = strings.Replace(s, "::", `\::`, 1)
	}
	// The older commands of GitHub and Azure Pipelines count anywhere in a line.
	return strings.ReplaceAll(strings.ReplaceAll(s, "##[", `##\[`), "##vso[", `##vso\[`)
}

func unprintable(r rune) bool { return r == utf8.RuneError || !unicode.IsPrint(r) }

// Terminal writes the document as plain text, with ANSI colours if asked.
func (d *Document) Terminal(colour bool) string {
	var out strings.Builder
	write := func(spans ...span) {
		for _, s := range spans {
			code := [...]string{good: "32", busy: "33", bad: "31", faint: "2", strong: "1"}[s.tone]
			if colour && code != "" {
				out.WriteString("\x1b[" + code + "m" + Clean(s.text) + "\x1b[0m")
			} else {
				out.WriteString(Clean(s.text))
			}
		}
	}
	line := func(indent int, spans ...span) {
		out.WriteString(strings.Repeat("  ", indent))
		write(spans...)
		out.WriteByte('\n')
	}
	for i, b := range d.blocks {
		// Lists and diffs belong to the heading or paragraph above them.
		if i > 0 && (b.list == nil && b.diff == nil || d.blocks[i-1].table != nil) {
			out.WriteByte('\n')
		}
		if spans := slices.Concat(b.heading, b.paragraph); len(spans) > 0 {
			line(0, spans...)
		}
		for _, it := range b.list {
			line(it.depth, it.spans...)
		}
		for _, s := range b.diff {
			line(1, s)
		}
		widths := columnWidths(b.table)
		for _, row := range b.table {
			for c, cell := range row {
				write(cell)
				if c < len(row)-1 {
					out.WriteString(strings.Repeat(" ", widths[c]-width(cell)+2))
				}
			}
			out.WriteByte('\n')
		}
	}
	if d.conclusion.text != "" {
		if len(d.blocks) > 0 {
			out.WriteByte('\n')
		}
		line(0, d.conclusion)
	}
	return out.String()
}

func width(s span) int { return utf8.RuneCountInString(Clean(s.text)) }

func columnWidths(table [][]span) []int {
	if len(table) == 0 {
		return nil
	}
	widths := make([]int, len(table[0]))
	for _, row := range table {
		for c, cell := range row {
			widths[c] = max(widths[c], width(cell))
		}
	}
	return widths
}
