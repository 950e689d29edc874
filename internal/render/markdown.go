package render

import (
	"fmt"
	"regexp"
	"strings"
)

const (
	// markdownLimit leaves room under the 65,536 characters that GitHub allows a comment.
	markdownLimit = 60_000
	// blockLimit keeps one long table or diff from crowding out all that follows.
	blockLimit = 20_000
)

var (
	markup = regexp.MustCompile("[\\\\`*_~\\[\\]|#$!]")
	// linkable finds what GitHub would turn into a mention, a reference or a link, escaped or not.
	linkable = regexp.MustCompile(`(?i)(^|[^a-z0-9])@|://|www\.|#`)
	entities = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
)

func escapeMarkdown(spans ...span) string {
	var out strings.Builder
	for _, s := range spans {
		t := linkable.ReplaceAllString(shorten(Clean(s.text), 1000), "$0\u200b")
		t = entities.Replace(markup.ReplaceAllString(t, `\$0`))
		if trimmed := strings.TrimSpace(t); trimmed != "" && (s.tone == strong || s.tone == bad) {
			t = strings.Replace(t, trimmed, "**"+trimmed+"**", 1)
		}
		out.WriteString(t)
	}
	return out.String()
}

// Markdown writes the document as a GitHub comment, cut short where it would not fit in one.
func (d *Document) Markdown() string {
	var out strings.Builder
	if d.conclusion.text != "" {
		out.WriteString(escapeMarkdown(d.conclusion.in(strong)) + "\n")
	}
	for _, b := range d.blocks {
		next := b.markdown()
		if out.Len()+len(next) > markdownLimit {
			out.WriteString("\n_The rest is left out to fit a comment. Use `-o json` for all of it._\n")
			break
		}
		out.WriteString("\n" + next)
	}
	return out.String()
}

func (b block) markdown() string {
	var lines []string
	open, closing := "", ""
	switch {
	case b.heading != nil:
		lines = append(lines, "#### "+escapeMarkdown(span{text: words(b.heading)}))
	case b.paragraph != nil:
		lines = append(lines, escapeMarkdown(b.paragraph...))
	case b.diff != nil:
		// Every line starts with a sign or a word of ours, so none can close the fence.
		open, closing = "```diff\n", "```\n"
		for _, s := range b.diff {
			line := strings.ReplaceAll(shorten(Clean(s.text), 1000), "```", "`\u200b``")
			if rest, changed := strings.CutPrefix(line, "~"); changed {
				line = "!" + rest // The sign that GitHub colours.
			}
			lines = append(lines, line)
		}
	case b.list != nil:
		for _, it := range b.list {
			lines = append(lines, strings.Repeat("  ", it.depth-b.list[0].depth)+"- "+escapeMarkdown(it.spans...))
		}
	}
	for i, row := range b.table {
		cells := make([]string, len(row))
		for c, cell := range row {
			cells[c] = escapeMarkdown(cell)
		}
		lines = append(lines, "| "+strings.Join(cells, " | ")+" |")
		if i == 0 {
			lines = append(lines, "|"+strings.Repeat("---|", len(row)))
		}
	}

	var out strings.Builder
	out.WriteString(open)
	for i, line := range lines {
		if out.Len()+len(line) > blockLimit {
			closing += fmt.Sprintf("\n_… and %d more._\n", len(lines)-i)
			break
		}
		out.WriteString(line + "\n")
	}
	return out.String() + closing
}

func words(spans []span) string {
	var out strings.Builder
	for _, s := range spans {
		out.WriteString(s.text)
	}
	return out.String()
}
